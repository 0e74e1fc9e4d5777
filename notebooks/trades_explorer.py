# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore TRADES: λ and ε
#
# TRADES asks for the right class at each image, and for the same prediction everywhere within ε of it. λ
# weighs the second wish against the first, and ε says how far it reaches.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
trades_lambdas = [1, 3, 6]
radii = ["2/255", "4/255", 0.031]  # on CIFAR-10; the last is the paper's 8/255
toy_radii = [0.02, 0.06, 0.1]

# %% tags=["hide-input"]
from rctlib.book import plots
from rctlib.book.explorers import explore, label
from rctlib.book.study import Study, cell
from rctlib.runs.spec import Robust
from rctlib.support.values import integer, listed, number, radius

seeds, lambdas = listed("seeds", seeds, integer), listed("trades_lambdas", trades_lambdas, number)
radii, toy_radii = listed("radii", radii, radius), listed("toy_radii", toy_radii, radius)


def toy(p, weight, eps):
    return Robust.of(
        **p.toy(method="trades", labelled=60, pool=0, steps=5, eps=eps, trades_lambda=weight, seed=(seeds or [0])[0])
    )


def grid(p):
    for weight in lambdas:
        for eps in toy_radii:
            yield cell(toy(p, weight, eps), 37, part="toy")
        for eps in radii:
            for seed in seeds or p.seeds[:1]:
                model = p.robust("cifar", "trades", "resnet10", eps=eps, trades_lambda=weight, seed=seed)
                yield cell(model, 49, part="standard", weight=weight, eps=eps)
                for attack in ("pgd-20", "strong"):
                    yield cell(p.evaluation(model, attack), 49, part=attack, weight=weight, eps=eps)


study = Study(grid, profile, train)

# %% [markdown]
# ## In the plane
#
# Each box is the L∞ ball around a training point. A robust classifier keeps its boundary out of the boxes;
# once boxes of the two classes overlap, it cannot. In JupyterLab the sliders have more stops, and a new one
# is trained in a second or two.


# %% tags=["hide-input"]
def boundary(weight, eps):
    figure, (ax,) = plots.panels(1, 1, height=3.4)
    plots.plane(ax, study.compute(toy(study.profile, weight, eps)), f"λ = {weight:g}, ε = {eps:g}", boxes=eps)
    return figure


live = {"λ": [0, 0.3, 10], "ε": [0.04, 0.08, 0.12]}
explore(
    boundary,
    {"λ": lambdas, "ε": toy_radii},
    live=live,
    alt="The decision boundary and the ε-boxes",
    caption=study.caption("part == 'toy'"),
)

# %% [markdown]
# ## On CIFAR-10
#
# Each point is a ResNet10 trained on the true labels with its own λ and ε. All are tested by the strong
# attack at the same radius, 0.031.

# %% tags=["hide-input"]
sweep = study.table[study.table.part != "toy"].groupby(["eps", "weight", "part"]).accuracy.mean().unstack()


def tradeoff(weight, eps):
    figure, (ax,) = plots.panels(1, 1, height=3.2)
    for other, marker in zip(radii, "osD^v" * len(radii), strict=False):
        ax.plot(
            sweep.loc[other].standard,
            sweep.loc[other].strong,
            marker=marker,
            color=plots.GREY,
            label=f"ε = {label(other)}",
        )
    here = sweep.loc[eps, weight]
    ax.plot(here.standard, here.strong, "o", color=plots.RED, markersize=13, markerfacecolor="none", markeredgewidth=2)
    result = (
        f"{plots.number(here.standard)} standard, {plots.number(here.strong)} robust"
        if here.notna().any()
        else "not run"
    )
    plots.percent(ax, "strong-attack accuracy", f"λ = {weight:g}, ε = {label(eps)}: {result}")
    ax.locator_params(axis="x", steps=[1, 2, 5, 10])
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set_xlabel("standard accuracy")
    if sweep.strong.count() < 2:
        ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.legend()
    return figure


explore(
    tradeoff, {"λ": lambdas, "ε": radii}, alt="Robust against standard accuracy", caption=study.caption("part != 'toy'")
)

# %% [markdown]
# ## What the stored runs show
#
# On CIFAR-10, each step up in λ or in ε gives up standard accuracy, and all but the last (λ from 3 to 6 at
# the full radius) gain robust accuracy. The two do much the same job, so a model trained at half the radius
# with λ = 3 lands near one trained at the full radius with λ = 1. The paper's λ = 1 leaves a good deal of
# robustness unclaimed.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("trades_explorer")
