# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore hard mining: α and the radius
#
# α is how fast a waiting example gains on the others. Near zero, the queue circles among the hardest examples
# and forgets the rest. When it is large, every example comes up once an epoch, as in uniform sampling.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
alphas = [0.01, 0.1, 1]
epochs = None
images = None  # how many training images
width = None
depth = None

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.book import plots
from rctlib.book.explorers import explore, label
from rctlib.book.study import Study, cell
from rctlib.support.values import integer, listed, number

seeds, alphas = listed("seeds", seeds, integer), listed("alphas", alphas, number)


def grid(p):
    budget = p.mining_epochs[len(p.mining_epochs) // 2 - 1] if epochs is None else epochs
    for seed in seeds or p.seeds[:1]:
        size = {"images": images, "width": width, "depth": depth, "seed": seed}
        yield cell(p.mining("uniform", budget, **size), 42, method="uniform")
        for alpha in alphas:
            yield cell(p.mining("priority", budget, alpha=alpha, **size), 42, method="priority", alpha=alpha)


study = Study(grid, profile, train)

# %% [markdown]
# On the left is the share of the training set that is certified at each radius. On the right, the examples
# are sorted by how often they were drawn.


# %% tags=["hide-input"]
def frame(alpha, r):
    figure, (left, right) = plots.panels(1, 2)
    rows = study.table[(study.table.method == "uniform") | (study.table.alpha == alpha)]
    reached = []
    for method, own in rows.groupby("method"):
        name, colour, _ = plots.METHODS[method]
        plots.curves(left, own, "radius", "train_cra", color=colour)
        ranked = own.assign(curves=[c | {"rank": range(0, 101, 2)} for c in own.curves])
        plots.curves(right, ranked, "rank", "draws", color=colour)
        cra = own.reindex(columns=[f"train_cra_{label(r)}"]).iloc[:, 0].mean()
        reached.append(f"{name.split()[-1 if method == 'priority' else 0]} {plots.number(cra)}")
    left.axvline(r, **plots.STATED)
    plots.percent(left, "training CRA", f"at {label(r)}: {', '.join(reached)}")
    left.set_xlabel("radius")
    right.set(
        xlabel="percentile of examples",
        ylabel="draws in an epoch",
        ylim=(0, None),
        title=f"α = {alpha:g}, {rows.run.iloc[0].epochs} epochs",
    )
    return plots.legend(figure, rows, holes=False)


explore(
    frame,
    {"α": alphas, "radius": list(catalogue.RADII.values())},
    alt="Training CRA, and how often examples are drawn",
    caption=study.caption(),
)

# %% [markdown]
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("mining_explorer")
