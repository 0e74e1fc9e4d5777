# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # More data, or more training?
#
# In the paper's Figure 5, deep co-training labels CIFAR-10 ten points better on the largest pool than on the
# smallest. [Our curve](annotator_comparison.ipynb) is flat. One difference is the schedule. We give every pool the
# same number of *updates*, and the paper gives each 600 *epochs*. It does not say what an epoch is, but in the
# code that it builds on {cite:p}`qiao2018`, one is a pass over the pool. Its largest pool would then get over
# eleven times the updates of its smallest. This chapter, which is not in the paper, runs the small pool both ways.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the first of the profile's
pools = None  # for CIFAR-10; None takes the profile's smallest and largest, here and below
svhn_pools = None

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import count, integer, listed

seeds = listed("seeds", seeds, integer)
sizes = {"cifar": listed("pools", pools, count), "svhn": listed("svhn_pools", svhn_pools, count)}


def grid(p):
    for dataset, given in sizes.items():
        source = p.source(dataset)
        options = given or sorted({min(source.pools), max(source.pools)})
        for seed in seeds or p.seeds[:1]:
            for pool in options:
                shorter = max(1, round(source.cotraining_updates * pool / max(options)))
                runs = {
                    "same updates": p.annotator(dataset, "deep-co-training", pool=pool, seed=seed),
                    "same epochs": p.annotator(dataset, "deep-co-training", pool=pool, seed=seed, updates=shorter),
                    "pre-determined": p.annotator(dataset, "pre-determined", pool=pool, seed=seed),
                }
                for method, run in runs.items():
                    yield cell(run, 51, data=run.data, method=method, pool=pool)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# On the largest pool the two schedules are one run. The paper scores an annotator on its pool, as in the upper
# row, so its images change from left to right. The lower row scores the same networks on the test set.

# %% tags=["hide-input"]
SCORES = {"accuracy": "pseudo-label accuracy", "test_accuracy": "test accuracy"}


def draw(table):
    places = [(score, *group) for score in SCORES for group in table.groupby("data", sort=False)]
    figure, axes = plots.panels(2, table.data.nunique(), height=2.4)
    for ax, (score, data, rows) in zip(axes, places, strict=True):
        plots.lines(ax, rows, "pool", score, xlabel="pool size", ylabel=SCORES[score], title=catalogue.DATA[data].title)
    return plots.legend(figure, table)


study.show(draw, "Deep co-training's accuracy against pool size, at equal updates and at equal epochs.", part="data")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    for (data, method), rows in table[table.method != "pre-determined"].groupby(["data", "method"], sort=False):
        rows = rows.assign(images=catalogue.DATA[data].test)
        large, small = (rows[rows.pool == pool] for pool in (rows.pool.max(), rows.pool.min()))
        text = f"{catalogue.DATA[data].title}, {method}: a larger pool raises test accuracy"
        yield verdicts.higher("Ours", text, large, small, "test_accuracy")


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# These remarks rest on one seed.
#
# **At equal updates, a larger pool adds little.** It adds under a point of test accuracy on CIFAR-10 and about
# two on the SVHN sample, neither beyond its margin. The pool's own score hides most of the latter, because the
# first 1,000 digits happen to be easier: the pre-determined annotator is one network at every pool, and its line
# falls. The paper reports that its baseline falls, too.
#
# **At equal epochs, the curve climbs steeply**, and nearly all of that climb is training: the small pool catches
# up once it is given the same updates.
#
# **This does not explain the paper's curve away.** Our short runs are so undertrained that they end far below the
# pre-determined annotator, which the paper's do not. And a wide network on a long schedule may exhaust a small
# pool that still has something to teach ours. What the runs do show is that a curve at equal epochs cannot tell
# more data from more training.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("pool_gain")
