# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why unlabelled data helps
#
# **The claim (Figure 2).** A classifier that sees only a few labelled points puts its boundary in the wrong
# place. Unlabelled points, the *pool*, show where the data lies, and an annotator that learns from them labels them
# better.
#
# The paper only illustrates this. Here a small MLP is really trained, by the code that labels CIFAR-10, on two
# interleaved half circles with three labels each.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the first ten
methods = ["pre-determined", "self-training", "deep-co-training"]
labelled = 6
pool = 600
cotrain_eps = 0.05  # about half of the gap between the moons

# %% tags=["grid", "hide-input"]
from rctlib.book import fairness, plots
from rctlib.book.claims import higher
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean
from rctlib.runs.spec import Annotator

import seaborn as sns

PLAIN, SELF, DEEP = "pre-determined", "self-training", "deep-co-training"
# With the settings that the claims name.
study = Study("toy_boundary", globals(), methods=[PLAIN, SELF, DEEP], labelled=6, pool=600, cotrain_eps=0.05)

# %% [markdown]
# ## The runs
#
# A grid yields the runs that a figure needs. The study finds them in the store, trains those that are missing, and
# returns a table with a row for each. `accuracy` is the share of the pool that was labelled right.


# %% tags=["grid"]
def grid(p):
    for seed in seeds or range(1 if p.name == "smoke" else 10):
        for method in methods:
            yield Annotator.of(**p.toy(method=method, labelled=labelled, pool=pool, cotrain_eps=cotrain_eps, seed=seed))


runs = study.runs(grid)
shown = complete(runs)
shown[["method", "seed", "accuracy", "run"]].head()

# %% [markdown]
# ## The figure
#
# Large marks are the labelled points, grey dots are the pool, and the line is the learned boundary. The rows
# are the first two seeds, not chosen ones.

# %%
first = shown[shown.seed.isin(shown.seed.unique()[:2])]
figure, axes = plots.panels(first.seed.nunique(), len(methods), height=2.1)
for ax, row in zip(axes, first.itertuples(), strict=False):
    score = f", {row.accuracy:.0%} right" * (row.status == "ok")
    title = f"{row.data}, seed {row.seed}\n{plots.label(row.method)}{score}"
    plots.plane(ax, study.stored(study.specs[row.run]), title)
study.show(figure, first, "Decision boundaries on two moons, for each annotator and two seeds.")

# %% [markdown]
# Self-training recruits the points that it is already sure of, so it tends to confirm the boundary that it starts
# from. Deep co-training asks for the same prediction at a pool point and at its adversarial
# neighbour, which pushes the boundary out of dense regions. With six labels, much depends on where they fall: here
# each dot is a seed.

# %%
figure = sns.catplot(shown, x="accuracy", y="method", col="data", height=1.9, **plots.dots(shown, "method"))
plots.percent(figure.set(ylabel=""), "pseudo-label accuracy", axis="x")
study.show(figure, shown, "Each seed's pseudo-label accuracy on two moons, for each annotator.")

# %% [markdown]
# ## The verdict
#
# A claim names two sides of the table, and [the protocol](protocol.md) does the rest. It uses three seeds, or six.

# %% tags=["claims"]
text = "Two moons: {} labels better than the labelled points alone".format
verdicts = study.judge(
    higher("2-self", "Fig. 2", text("self-training"), runs, method=(SELF, PLAIN)),
    higher("2-deep", "Fig. 2", text("deep co-training"), runs, method=(DEEP, PLAIN), needs=[fairness.reading]),
)

# %% [markdown]
# A *finding* is a sentence with the condition that makes it true. If new records make it false, the book fails to
# build.

# %% tags=["claims"]
plain, alone, deep = (mean(shown, method=method) for method in (PLAIN, SELF, DEEP))
study.finding(
    deep > max(plain, alone),
    f"Over all {shown.seed.nunique()} seeds, deep co-training labels {deep:.1%} of the pool right, self-training "
    f"{alone:.1%} and the pre-determined annotator {plain:.1%}. That is a lead of {100 * (deep - plain):.1f} points, "
    f"where the verdict's {verdicts['2-deep']['seeds']} seeds have {verdicts['2-deep']['estimate'] or 0:.1f}.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
