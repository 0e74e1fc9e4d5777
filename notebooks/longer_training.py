# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it the schedule?
#
# Two of the paper's claims about vanilla co-training do not show in our `laptop` runs. On CIFAR-10 it
# [labels worse than self-training](annotator_comparison.ipynb), and on neither data set do its two networks
# [merge while deep co-training's stay apart](total_variance.ipynb). Short training is the obvious suspect. But
# the `gpu` runs cannot test it, because they are also wider and have dropout. This chapter, which is not in the
# paper, changes the number of updates and nothing else.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the first of the profile's
longer = 3  # CIFAR-10's long schedule, as a multiple of the profile's
svhn_longer = 6  # SVHN's, whose runs are cheaper

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import integer, listed, positive

seeds = listed("seeds", seeds, integer)
CONTESTS = {  # the long schedule, and vanilla co-training's rival
    "cifar": (positive("longer", longer), "self-training"),
    "svhn": (positive("svhn_longer", svhn_longer), "deep-co-training"),
}


def grid(p):
    for dataset, (long, rival) in CONTESTS.items():
        for seed in seeds or p.seeds[:1]:
            for method in (rival, "vanilla-co-training"):
                for schedule in sorted({1, long}):
                    updates = max(1, round(schedule * p.annotator(dataset, method).updates))
                    run = p.annotator(dataset, method, seed=seed, updates=updates)
                    yield cell(run, 52, dataset=dataset, method=method, schedule=schedule)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Both sides of a contest are lengthened by the same factor, and each run spreads its learning rate's decay and its
# λs' rise over its own schedule.


# %% tags=["hide-input"]
def title(rows):
    return catalogue.DATA[rows.run.iloc[0].data].title


def draw(table):
    figure, axes = plots.panels(1, table.dataset.nunique(), height=2.4)
    for ax, (_, rows) in zip(axes, table.groupby("dataset", sort=False), strict=True):
        labels = {"xlabel": "multiple of the profile's schedule", "ylabel": "pseudo-label accuracy"}
        plots.lines(ax, rows, "schedule", title=title(rows), **labels)
    return plots.legend(figure, table)


study.show(draw, "Pseudo-label accuracy of vanilla co-training and a rival, on two schedules.", part="dataset")

# %% [markdown]
# And [Figure 4](total_variance.ipynb) again, on both schedules.


# %% tags=["hide-input"]
def variation(table):
    figure, axes = plots.panels(1, table.schedule.nunique(), height=2.4)
    for ax, (schedule, rows) in zip(axes, table.groupby("schedule"), strict=True):
        plots.variation(ax, rows, f"{title(rows)}, {schedule:g}× the schedule")
    top = max(ax.get_ylim()[1] for ax in axes)
    for ax in axes:
        ax.set_ylim(0, top)
    return plots.legend(figure, table, holes=False)


study.show(variation, "Total variation against epoch, on a short and a long schedule.", only="dataset == 'svhn'")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    for dataset, (long, rival) in CONTESTS.items():
        rows = table[(table.dataset == dataset) & (table.schedule == long)]
        name = f"{title(rows)}, {long:g}× as long"
        vanilla, other = (rows[rows.method == method] for method in ("vanilla-co-training", rival))
        if dataset == "cifar":
            yield verdicts.higher("Ours", f"{name}: vanilla co-training beats self-training", vanilla, other)
        else:
            yield verdicts.higher("Ours", f"{name}: deep co-training beats vanilla", other, vanilla)
            yield from verdicts.variation("Ours", name, rows)


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# These remarks rest on one seed, and no gap on a long schedule exceeds its margin.
#
# **The schedule seems to explain self-training's lead.** With three times the updates, vanilla co-training gains about
# twice as much as self-training, and draws just ahead. It is then level with FixMatch, which the profile gives that
# many updates anyway. So that failure to reproduce probably says more about our short runs than about the paper.
#
# **It may also explain deep co-training's lead.** On the SVHN sample that lead is over a point with each of three
# seeds, and all but gone when both train six times as long. The adversarial images seem to speed learning up,
# rather than raise where it ends. CIFAR-10 at full width, where the two are level, fits that reading.
#
# **It does not bring Figure 4 closer.** After 206 epochs the two curves still fall together, and vanilla's levels off
# at about 3%. The paper's curves part only after 300 epochs, in a wider network, so this does not refute them.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("longer_training")
