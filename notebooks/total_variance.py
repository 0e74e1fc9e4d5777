# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do the two networks stay apart?
#
# **The claim (Figure 4).** In vanilla co-training the two networks become one function: their "total
# variance" nears zero after about 350 of 600 epochs. In deep co-training it stays above zero, so each network
# can still correct the other.
#
# We read total variance as the total variation distance between the two predictions,
# $\tfrac12 \lVert p_1(x) - p_2(x) \rVert_1$, averaged over 1,000 test images. It is 0 for equal predictions
# and 1 for disjoint ones.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
pool = None  # for CIFAR-10; None takes the largest
updates = None  # the length of the schedule
datasets = ["cifar", "svhn"]
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled

# %% tags=["hide-input"]
from functools import partial

from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import choice, integer, listed

seeds = listed("seeds", seeds, integer)
datasets = listed("datasets", datasets, partial(choice, options=["cifar", "svhn"]))
cotraining = {"cotrain_eps": cotrain_eps, "lambda1": lambda1, "lambda2": lambda2, "lambda3": lambda3}


def grid(p):
    schedules = [(dataset, updates, 12 if dataset == "cifar" else 43) for dataset in datasets]
    if p.full_cotraining_updates and updates is None and "cifar" in datasets:
        schedules.append(("cifar", p.full_cotraining_updates, 40))
    for panel, (dataset, length, priority) in enumerate(schedules):
        for seed in seeds or p.seeds:
            for method in ("deep-co-training", "vanilla-co-training"):
                size = pool if dataset == "cifar" else None
                run = p.annotator(dataset, method, pool=size, updates=length, seed=seed, **cotraining)
                yield cell(run, priority, panel=panel, method=method)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# An epoch is one pass over the pool. The paper trains for 600; read the horizontal axis to see how much
# shorter these runs are.


# %% tags=["hide-input"]
def draw(table):
    figure, axes = plots.panels(1, table.panel.nunique())
    for ax, (_, rows) in zip(axes, table.groupby("panel"), strict=True):
        plots.variation(ax, rows, catalogue.DATA[rows.run.iloc[0].data].title)
    return plots.legend(figure, table, holes=False)


study.show(
    draw, "Total variation between the two networks against epoch, for vanilla and deep co-training.", part="panel"
)

# %% [markdown]
# ## The verdict
#
# Both claims are about the end of training. We take "near zero" to mean under 1%.


# %% tags=["hide-input"]
def claims(table):
    for _, rows in table.groupby("panel"):
        yield from verdicts.variation("Fig. 4", catalogue.DATA[rows.run.iloc[0].data].title, rows)


study.judge(claims)

# %% [markdown]
# ## What the stored runs show
#
# Deep co-training ends a little above vanilla in every panel, but by less than the margin, and the two curves
# fall together. Both drop again as the learning rate decays. Vanilla's does not reach zero.
#
# The paper's curves part only after 300 epochs, six times the longest run here, so this does not contradict them.
# On the SVHN sample, [206 epochs](longer_training.ipynb) give the same picture.
# The adversarial term can hold the networks apart if it is strong enough: in
# [the sweep](cotraining_explorer.ipynb), the largest λ₂ and ε end with the most total variation. The run that
# would settle the claim is the `gpu` profile's second schedule, of 300,000 updates.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("total_variance")
