# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Are an annotator's mistakes like noise?
#
# Figure 1 argues from labels of a chosen accuracy, and we make those by moving labels to a random class. A
# real annotator errs differently: on hard images, and towards classes that look alike. This chapter, which is
# not in the paper, trains on both kinds at the same label accuracy, rounded to a whole percent. If they
# differ, the heatmap does not predict what an annotator is worth.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
eps = 0.031

# %% tags=["hide-input"]
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.runs.store import Store
from rctlib.support.values import integer, listed

seeds = listed("seeds", seeds, integer)


def grid(p):
    for seed in seeds or p.seeds[:1]:
        labels = p.annotator("cifar", "pre-determined", seed=seed)
        sources = {"oracle": {}, "pre-determined": {"labels": labels}}
        if record := Store().record(labels):  # the noise is matched once the annotator has run
            sources["uniform noise"] = {"label_accuracy": round(record["metrics"]["accuracy"], 2)}
        for method, source in sources.items():
            model = p.robust("cifar", "madry", "resnet10", seed=seed, eps=eps, **source)
            yield cell(model, 47, method=method, test="standard")
            for attack in ("pgd-20", "strong"):
                yield cell(p.evaluation(model, attack, eps=eps), 47, method=method, test=attack)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# All are ResNet10s with Madry training, on the largest pool.

# %% tags=["hide-input"]
TESTS = {"standard": "standard accuracy", "pgd-20": "PGD-20 accuracy", "strong": "strong-attack accuracy"}


def draw(table):
    figure, axes = plots.panels(1, 3, height=1.5)
    for ax, (test, name) in zip(axes, TESTS.items(), strict=True):
        plots.bars(ax, table[table.test == test], name.replace("-attack", ""))
    return figure


study.show(draw, "Bars of standard and robust accuracy with true labels, an annotator's labels and uniform noise.")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    for test, name in TESTS.items():
        real, noise = (table[(table.method == m) & (table.test == test)] for m in ("pre-determined", "uniform noise"))
        yield verdicts.higher("Ours", f"An annotator's mistakes cost less {name} than noise", real, noise)


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# The two kinds of mistake are not alike. An annotator's mistakes cost about two points of standard accuracy,
# and as many random ones cost several times that. A likely reason is that the annotator errs on images that a
# small robust network would get wrong anyway, while random labels also spoil the easy ones. Under attack the
# three models are much closer.
#
# So Figure 1, as we read its noise, overstates what a better annotator can gain.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("label_noise")
