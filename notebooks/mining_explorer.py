# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore hard mining: α and the radius
#
# α is how fast a waiting example gains on the others in [the queue](hard_mining.ipynb). Near zero, the queue circles
# among the hardest examples and forgets the rest. When it is large, every example comes up once an epoch, as in
# uniform sampling.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None is seed 0 alone
alphas = [0.01, 0.03, 0.1, 0.3, 1]
epochs = None  # None takes the profile's, here and below
images = None  # how many training images
width = None
depth = None

# %% tags=["grid", "hide-input"]
from rctlib.book import plots
from rctlib.book.explorers import LINES, RING, explore, label, panels, percent
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select

import numpy as np
import seaborn as sns

study = Study(
    "mining_explorer", globals(), alphas=[0.01, 0.03, 0.1, 0.3, 1], epochs=int, images=int, width=int, depth=int
)

# %% [markdown]
# ## The runs
#
# One run for each α, and one with uniform sampling, all with the same short budget.


# %% tags=["grid"]
def grid(p):
    budget = p.mining_epochs[len(p.mining_epochs) // 2 - 1] if epochs is None else epochs
    for seed in seeds or [0]:
        size = {"images": images, "width": width, "depth": depth, "seed": seed}
        yield p.mining("uniform", budget, **size), {"α": "uniform"}
        for alpha in alphas:
            yield p.mining("priority", budget, alpha=alpha, **size), {"α": label(alpha)}


runs = complete(study.runs(grid, "train_cra_1"), profiles=1)

# %% [markdown]
# The first plot is the share of the training set that is certified at each radius, which no attack within that L2
# distance can change. In the second, the examples are sorted by how often they were drawn. The dashed line is uniform
# sampling, and the present α is bold.

# %%
certified = study.curves(runs, "radius", "train_cra", "test_cra")
draws = study.curves(runs, "draws")
draws["percentile"] = 2 * draws.groupby("run").cumcount()

left, right = panels(2)
plotted = [(left, certified, "radius", "train_cra"), (right, draws, "percentile", "draws")]
for ax, points, x, y in plotted:
    sns.lineplot(select(points, method="priority"), x=x, y=y, hue="α", ax=ax, **LINES | {"marker": None})
    ax.plot(select(points, method="uniform").groupby(x)[y].mean(), "--", color=plots.BLACK)


# %% tags=["hide-input"]
def present(alpha, radius):
    for ax, points, x, y in plotted:
        ax.plot(select(points, α=label(alpha)).groupby(x)[y].mean(), color=plots.RED, linewidth=2.5)
    there = certified[np.isclose(certified.radius, radius)]
    queue, uniform = (
        [mean(there, name, α=key) for name in ("train_cra", "test_cra")] for key in (label(alpha), "uniform")
    )
    left.plot(radius, queue[0], **RING)
    return (
        f"The queue certifies {percent(queue[0])} in training, {percent(queue[1])} in test\n"
        f"Uniform sampling: {percent(uniform[0])} and {percent(uniform[1])}"
    )


plots.percent(left, "training images certified")
right.set(xlabel="percentile of examples", ylabel="draws in an epoch", yscale="symlog", ylim=(0, None))
right.set_yticks([0, 1, 2, 5, 10], [0, 1, 2, 5, 10])
explore(
    present,
    [left, right],
    {"α": alphas, "radius": [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5]},
    runs,
    alt="Certified training accuracy against the radius, and how often examples are drawn",
    caption=f"{runs.epochs.iloc[0]} epochs. {study.caption(runs)}",
)

fitted = {key: mean(runs, "train_cra_1", α=key) for key in ("0.01", "0.1", "1", "uniform")}
study.finding(
    max(fitted["0.01"], fitted["1"]) < fitted["uniform"] < fitted["0.1"],
    f"At radius 1 the queue's lead depends on α. The post's 0.1 certifies {fitted['0.1']:.1%} of the training set, "
    f"against uniform sampling's {fitted['uniform']:.1%}; at 0.01 it is {fitted['0.01']:.1%}, and at 1, "
    f"{fitted['1']:.1%}. Every α keeps the learning rate that the post gives for the queue.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
