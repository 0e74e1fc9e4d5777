# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore TRADES: λ and ε
#
# TRADES asks for the right class at each image, and for the same prediction everywhere within ε of it. λ
# weighs the second wish against the first, and ε says how far it reaches. Every stop of a slider is a run of its own.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None is seed 0 alone
trades_lambdas = [0.3, 1, 3, 6, 12]
radii = ["2/255", "4/255", "6/255", 0.031, "12/255"]  # on CIFAR-10; 0.031 is the paper's 8/255
toy_radii = [0.02, 0.04, 0.06, 0.08, 0.1]

# %% tags=["grid", "hide-input"]
from itertools import product
from math import nan

from rctlib.book import plots
from rctlib.book.explorers import LINES, RING, explore, label, panels, percent, stops, tabulate
from rctlib.book.study import Study
from rctlib.book.tables import complete, metrics
from rctlib.runs.spec import Robust
from rctlib.trainers import Trades

import seaborn as sns

study = Study(
    "trades_explorer",
    globals(),
    trades_lambdas=[0.3, 1, 3, 6, 12],
    radii=[2 / 255, 4 / 255, 6 / 255, 0.031, 12 / 255],
    toy_radii=[0.02, 0.04, 0.06, 0.08, 0.1],
)
seeds = seeds or [0]
trades_lambdas, radii, toy_radii = stops(study, trades_lambdas, radii, toy_radii)


def by_setting(rows):
    """One row for each λ and ε, with a column for each test."""
    return rows.groupby(["λ", "ε", "test"], sort=False).accuracy.mean().unstack(sort=False)


# %% [markdown]
# ## In the plane
#
# A small network learns 60 points on two moons. Whatever its own ε, it is tested on new points at a radius of
# 0.06, by [the strong attack](attack_strength.ipynb).


# %% tags=["grid"]
def toy(p, weight, eps):
    settings = p.toy(method=Trades(trades_lambda=weight), eps=eps, labelled=60, pool=0, steps=5, seed=seeds[0])
    model = Robust.of(**settings)
    return model, p.evaluation(model, "strong", eps=0.06)


def toy_grid(p):
    for weight, eps in product(trades_lambdas, toy_radii):
        for run in toy(p, weight, eps):
            yield run, {"λ": weight, "ε": label(eps)}


toys = complete(study.runs(toy_grid), profiles=1)

# %% [markdown]
# Each box is the L∞ ball around a training point. A robust classifier keeps its boundary out of the boxes;
# once boxes of the two classes overlap, it cannot. The second plot has every run, with a line along λ for each ε,
# and a ring on the present one. In JupyterLab the sliders have more stops, which are trained when you reach them.

# %% tags=["hide-input"]
plane, tradeoff = panels(2)
sns.lineplot(by_setting(toys), x="standard", y="strong", hue="ε", ax=tradeoff, **LINES)
plots.percent(tradeoff, "standard accuracy", "x")
plots.percent(tradeoff, "robust accuracy at 0.06")


def boundary(weight, eps):
    model, attack = toy(study.profile, weight, eps)
    study.compute(attack)
    plots.plane(plane, study.stored(model), "", boxes=eps)
    standard, robust = (metrics(study.store, run).get("accuracy", nan) for run in (model, attack))
    tradeoff.plot(standard, robust, **RING)
    return f"two moons: {percent(standard)} standard, {percent(robust)} robust"


explore(
    boundary,
    [plane, tradeoff],
    {"λ": trades_lambdas, "ε": toy_radii},
    toys,
    live={"λ": [0, 30], "ε": [0.05, 0.12]},
    alt="The decision boundary with the ε-boxes, and robust against standard accuracy",
    caption=study.caption(toys),
)

# %% [markdown]
# ## On CIFAR-10
#
# Each run trains the speedrun's small network briefly on the true labels. Whatever its own ε, it
# is tested by the strong attack at 0.031.


# %% tags=["grid"]
def grid(p):
    for weight, eps, seed in product(trades_lambdas, radii, seeds):
        model = p.quick("cifar", Trades(trades_lambda=weight), eps=eps, seed=seed)
        for run in model, p.evaluation(model, "strong"):
            yield run, {"λ": weight, "ε": label(eps)}


runs = complete(study.runs(grid), profiles=1)
sweep = by_setting(runs)

# %%
tradeoff, along = panels(2)
sns.lineplot(sweep, x="standard", y="strong", hue="ε", ax=tradeoff, **LINES)
sns.lineplot(sweep, x="λ", y="strong", hue="ε", ax=along, **LINES)


def present(weight, eps):
    here = sweep.loc[weight, label(eps)]
    tradeoff.plot(here.standard, here.strong, **RING)
    along.plot(weight, here.strong, **RING)
    return f"{runs.data.iloc[0]}: {percent(here.standard)} standard, {percent(here.strong)} robust"


# %% tags=["hide-input"]
along.set_xscale("symlog", linthresh=0.3)
plots.ticks(along, "λ")
plots.percent(tradeoff, "standard accuracy", "x")
for ax in tradeoff, along:
    plots.percent(ax, "robust accuracy at 0.031")
alt = "Robust accuracy against standard accuracy, and against λ"
explore(present, [tradeoff, along], {"λ": trades_lambdas, "ε": radii}, runs, alt=alt, caption=study.caption(runs))

if sweep.strong.count():
    falls = {name: sweep.standard.groupby(other).diff().dropna() < 0 for name, other in ("λε", "ελ")}
    (weight, eps), best = sweep.strong.idxmax(), sweep.loc[sweep.strong.idxmax()]
    study.finding(
        True,
        f"Standard accuracy falls at {falls['λ'].sum()} of the {len(falls['λ'])} steps up in λ, and at "
        f"{falls['ε'].sum()} of the {len(falls['ε'])} in ε. The highest point is λ = {weight:g}, ε = {eps}: "
        f"{best.strong:.1%} robust at {best.standard:.1%} standard. One seed cannot separate it from its neighbours.",
    )

# %% [markdown]
# ## With the paper's network
#
# Nine of the settings again, with a ResNet10 on the schedule of [the reproduction](final_accuracy.ipynb). A cell
# has the standard accuracy, and then that under the strong attack at 0.031.


# %% tags=["grid"]
def resnets(p):
    for weight, eps, seed in product(*stops(study, [1, 3, 6], [2 / 255, 4 / 255, 0.031]), seeds):
        model = p.robust("cifar", Trades(trades_lambda=weight), "resnet10", eps=eps, seed=seed)
        for run in model, p.evaluation(model, "pgd-20"), p.evaluation(model, "strong"):
            yield run, {"λ": weight, "ε": label(eps)}


checked = complete(study.runs(resnets), profiles=1)

# %% tags=["hide-input"]
table = by_setting(checked)
tabulate(table[["standard", "strong"]], study.caption(checked))

steps = [table.standard.groupby(name).diff().dropna() for name in "λε"]
study.finding(all((step < 0).all() for step in steps), "Every step up in λ or in ε gives up standard accuracy.")
paper, more, half = (table.strong.get(setting, nan) for setting in [(1, "0.031"), (3, "0.031"), (3, "4/255")])
study.finding(
    more - paper > 0.03 and abs(half - paper) < 0.02,
    f"The paper's λ = 1 leaves robustness unclaimed: at the full radius λ = 3 reaches {more:.1%}, against "
    f"{paper:.1%}. λ and ε do much the same job: λ = 3 at half the radius reaches {half:.1%}.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
