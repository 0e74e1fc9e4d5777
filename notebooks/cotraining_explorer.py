# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore deep co-training: λ₂ and ε
#
# The paper calls λ₂ = λ₃ and ε the force that holds the two networks apart: each network must match its
# peer's clean prediction on images made to fool that peer, ε away. Turn the force up and see whether they do
# move apart, and whether their labels gain by it. How far apart they are is their *total variation*: 0 for equal
# predictions, and 100% for disjoint ones. Here λ stands for both weights; the paper has λ = 0.5 and
# ε = 0.02.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None is seed 0 alone
lambdas = [0.02, 0.1, 0.5, 2.5, 12.5]  # λ₂ = λ₃
radii = [0.005, 0.01, 0.02, 0.04, 0.08]

# %% tags=["grid", "hide-input"]
from itertools import product
from math import nan

from rctlib.annotators import DeepCoTraining
from rctlib.book import plots
from rctlib.book.explorers import LINES, RING, explore, label, panels, percent, stops, tabulate
from rctlib.book.study import Study
from rctlib.book.tables import complete, metrics, select
from rctlib.runs.spec import Annotator

import seaborn as sns

study = Study(
    "cotraining_explorer", globals(), lambdas=[0.02, 0.1, 0.5, 2.5, 12.5], radii=[0.005, 0.01, 0.02, 0.04, 0.08]
)
seeds = seeds or [0]
lambdas, radii = stops(study, lambdas, radii)


def by_setting(rows):
    """One row for each λ and ε, with the mean over seeds."""
    return rows.groupby(["λ", "ε"], sort=False)[["accuracy", "total_variation"]].mean()


def readout(rows, accuracy, variation):
    return f"{rows.data.iloc[0]}: {percent(accuracy)} of the labels right, total variation {percent(variation)}"


# %% [markdown]
# ## In the plane
#
# Two small networks get 6 labelled points on two moons, and a pool of 600.


# %% tags=["grid"]
def force(weight, eps):
    return DeepCoTraining(lambda2=weight, lambda3=weight, cotrain_eps=eps)


def toy(p, weight, eps):
    return Annotator.of(**p.toy(method=force(weight, eps), labelled=6, pool=600, seed=seeds[0]))


def toy_grid(p):
    for weight, eps in product(lambdas, radii):
        yield toy(p, weight, eps), {"λ": weight, "ε": label(eps)}


toys = complete(study.runs(toy_grid, "total_variation"), profiles=1)

# %% [markdown]
# The solid and the dashed line are the two networks' boundaries. The second plot has every run, with a line along λ
# for each ε, and a ring on the present one. In JupyterLab the sliders have more stops, which are trained when you
# reach them.

# %% tags=["hide-input"]
plane, tradeoff = panels(2)
sns.lineplot(by_setting(toys), x="total_variation", y="accuracy", hue="ε", ax=tradeoff, **LINES)
plots.percent(tradeoff, "total variation at the end", "x")
plots.percent(tradeoff, "right labels")


def boundaries(weight, eps):
    run = toy(study.profile, weight, eps)
    plots.plane(plane, study.compute(run), "", both=True)
    accuracy, variation = (metrics(study.store, run).get(name, nan) for name in ("accuracy", "total_variation"))
    tradeoff.plot(variation, accuracy, **RING)
    return readout(toys, accuracy, variation)


explore(
    boundaries,
    [plane, tradeoff],
    {"λ": lambdas, "ε": radii},
    toys,
    live={"λ": [0, 1, 5], "ε": [0.06, 0.12]},
    alt="The two networks' boundaries, and label accuracy against total variation",
    caption=study.caption(toys),
)

# %% [markdown]
# ## On the SVHN sample
#
# Each run co-trains two of the speedrun's small networks briefly. The second plot follows every
# run's total variation through training, with the present one in colour.


# %% tags=["grid"]
def grid(p):
    for weight, eps, seed in product(lambdas, radii, seeds):
        yield p.quick_annotator("svhn", force(weight, eps), seed=seed), {"λ": weight, "ε": label(eps)}


runs = complete(study.runs(grid, "total_variation"), profiles=1)

# %%
sweep, curves = by_setting(runs), study.curves(runs, "update", "total_variation")
tradeoff, course = panels(2)
sns.lineplot(sweep, x="total_variation", y="accuracy", hue="ε", ax=tradeoff, **LINES)
for _, curve in curves.groupby("run"):
    course.plot(curve["update"], curve.total_variation, color="0.8", linewidth=0.8)


def present(weight, eps):
    here = sweep.loc[weight, label(eps)]
    tradeoff.plot(here.total_variation, here.accuracy, **RING)
    course.plot(select(curves, λ=weight, ε=label(eps)).groupby("update").total_variation.mean(), color=plots.RED, lw=2)
    return readout(runs, here.accuracy, here.total_variation)


# %% tags=["hide-input"]
plots.percent(tradeoff, "total variation at the end", "x")
plots.percent(tradeoff, "right labels")
plots.percent(course, "total variation")
course.set(xlabel="update", ylim=(0, None))
alt = "Label accuracy against total variation, and total variation during training"
explore(present, [tradeoff, course], {"λ": lambdas, "ε": radii}, runs, alt=alt, caption=study.caption(runs))

if study.as_claimed and sweep.accuracy.count():
    (weight, eps), paper, furthest = sweep.total_variation.idxmax(), sweep.loc[0.5, "0.02"], sweep.total_variation.max()
    study.finding(
        True,
        f"The runs label between {sweep.accuracy.min():.1%} and {sweep.accuracy.max():.1%} of the pool right; the "
        f"paper's setting labels {percent(paper.accuracy)}, at a total variation of {percent(paper.total_variation)}. "
        f"The networks end furthest apart ({furthest:.1%}) at λ = {weight:g} and ε = {eps}, which labels "
        f"{sweep.accuracy[weight, eps]:.1%} right. One seed cannot separate neighbouring settings.",
    )

# %% [markdown]
# ## With the paper's network
#
# Nine of the settings again, with a CNN13 on the schedule of [the reproduction](total_variance.ipynb). A cell
# has the share of right labels, and then the total variation.


# %% tags=["grid"]
def cnn13s(p):
    for weight, eps, seed in product(*stops(study, [0.1, 0.5, 2.5], [0.005, 0.02, 0.08]), seeds):
        yield p.annotator("svhn", force(weight, eps), seed=seed), {"λ": weight, "ε": label(eps)}


checked = complete(study.runs(cnn13s, "total_variation"), profiles=1)

# %% tags=["hide-input"]
table = by_setting(checked)
tabulate(table[["accuracy", "total_variation"]], study.caption(checked))

strongest, paper = (row for _, row in table.reindex([(2.5, "0.08"), (0.5, "0.02")]).iterrows())
study.finding(
    strongest.total_variation == table.total_variation.max() and abs(strongest.accuracy - paper.accuracy) < 0.01,
    f"The strongest setting keeps the networks furthest apart ({strongest.total_variation:.1%}, against "
    f"{paper.total_variation:.1%} at the paper's), yet labels within a point of it ({strongest.accuracy:.1%} against "
    f"{paper.accuracy:.1%}).",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
