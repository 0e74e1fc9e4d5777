# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why unlabelled data helps
#
# **The claim (Figure 2).** A classifier that sees only a few labelled points puts its boundary in the wrong
# place. Unlabelled points show where the data lies, and an annotator that learns from them labels them
# better.
#
# The paper draws this by hand. Here a small MLP is really trained, by the code that labels CIFAR-10, on two
# interleaved half circles with three labels each.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
labelled = 6
pool = 600
cotrain_eps = 0.05  # about half of the gap between the moons

# %% tags=["hide-input"]
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.runs.spec import Annotator
from rctlib.support.values import integer, listed

seeds = listed("seeds", seeds, integer)


def grid(p):
    for seed in seeds or range(1 if p.name == "smoke" else 10):
        for method in ("pre-determined", "self-training", "deep-co-training"):
            run = Annotator.of(**p.toy(method=method, labelled=labelled, pool=pool, cotrain_eps=cotrain_eps, seed=seed))
            yield cell(run, 37, method=method)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Large marks are the labelled points, grey dots are the pool, and the line is the learned boundary. The rows
# are the first two seeds, not chosen ones.


# %% tags=["hide-input"]
def draw(table):
    rows = table[table.seed.isin(table.seed.unique()[:2])]
    figure, axes = plots.panels(len(rows) // 3, 3, height=2.0)
    for ax, row in zip(axes, rows.itertuples(), strict=True):
        plots.plane(
            ax, row.curves, plots.METHODS[row.method][0] + (f", {row.accuracy:.0%} right" if row.curves else "")
        )
    return figure


study.show(
    draw, "Decision boundaries on two moons for the pre-determined annotator, self-training and deep co-training."
)

# %% [markdown]
# Self-training mostly confirms the boundary that it starts from, because it recruits the points that it is
# already sure of. Deep co-training asks for the same prediction at a pool point and at its adversarial
# neighbour, which pushes the boundary out of dense regions.
#
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    first = table[table.method == "pre-determined"]
    for method in ("self-training", "deep-co-training"):
        text = f"Two moons: {plots.METHODS[method][0]} labels better than the labelled points alone"
        yield verdicts.higher("Fig. 2", text, table[table.method == method], first)


study.judge(claims)

# %% [markdown]
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("toy_boundary")
