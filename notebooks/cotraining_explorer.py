# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore deep co-training: λ₂ and ε
#
# The paper calls λ₂ = λ₃ and ε the force that holds the two networks apart: each network must match its
# peer's clean prediction on images made to fool that peer, ε away. Turn the force up and see whether they do
# move apart.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
lambdas = [0.1, 0.5, 2.5]  # λ₂ = λ₃
radii = [0.005, 0.02, 0.08]

# %% tags=["hide-input"]
from rctlib.book import plots
from rctlib.book.explorers import explore
from rctlib.book.study import Study, cell
from rctlib.runs.spec import Annotator
from rctlib.support.values import integer, listed, number, radius

seeds, lambdas, radii = (
    listed("seeds", seeds, integer),
    listed("lambdas", lambdas, number),
    listed("radii", radii, radius),
)


def force(weight, eps):
    return {"method": "deep-co-training", "lambda2": weight, "lambda3": weight, "cotrain_eps": eps}


def toy(p, weight, eps):
    return Annotator.of(**p.toy(labelled=6, pool=600, seed=(seeds or [0])[0], **force(weight, eps)))


def grid(p):
    for weight in lambdas:
        for eps in radii:
            yield cell(toy(p, weight, eps), 37, part="toy")
            for seed in seeds or p.seeds[:1]:
                yield cell(
                    p.annotator("svhn", seed=seed, **force(weight, eps)), 49, part="svhn", weight=weight, eps=eps
                )


study = Study(grid, profile, train)

# %% [markdown]
# ## In the plane
#
# The solid and the dashed line are the two networks' boundaries. In JupyterLab the sliders have more stops,
# and a new one is trained in a few seconds.


# %% tags=["hide-input"]
def boundaries(weight, eps):
    figure, (ax,) = plots.panels(1, 1, height=3.4)
    plots.plane(ax, study.compute(toy(study.profile, weight, eps)), f"λ₂ = λ₃ = {weight:g}, ε = {eps:g}", both=True)
    return figure


live = {"λ₂ = λ₃": [0, 1, 5], "ε": [0.04, 0.06, 0.12]}
explore(
    boundaries,
    {"λ₂ = λ₃": lambdas, "ε": radii},
    live=live,
    alt="The two networks' boundaries",
    caption=study.caption("part == 'toy'"),
)

# %% [markdown]
# ## On the SVHN sample
#
# On the left is pseudo-label accuracy in percent, with the chosen run framed. On the right its total
# variation is blue, and that of the others grey.

# %% tags=["hide-input"]
sweep = study.table[study.table.part == "svhn"]


def digits(weight, eps):
    figure, (left, right) = plots.panels(1, 2)
    plots.heatmap(left, sweep, "eps", "weight", chosen=(eps, weight))
    left.set(xlabel="ε", ylabel="λ₂ = λ₃", title="pseudo-label accuracy")
    for place, rows in sweep.groupby(["weight", "eps"]):
        style = {"color": plots.BLUE, "zorder": 3} if place == (weight, eps) else {"color": "0.8"}
        plots.curves(
            right, rows, "update", "total_variation", scale=rows.run.iloc[0].batch_pool / rows.run.iloc[0].pool, **style
        )
    plots.percent(right, "total variation")
    right.set(xlabel="epoch", ylim=(0, None))
    return figure


explore(
    digits,
    {"λ₂ = λ₃": lambdas, "ε": radii},
    alt="Label accuracy and total variation",
    caption=study.caption("part != 'toy'"),
)

# %% [markdown]
# ## What the stored runs show
#
# On the SVHN sample the force matters little. Eight of the nine runs label within about a point of each
# other, which one seed cannot separate; the ninth, with a large ε and a small weight, is worse. The strongest
# setting keeps the networks furthest apart, and labels no better than the paper's beyond noise.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("cotraining_explorer")
