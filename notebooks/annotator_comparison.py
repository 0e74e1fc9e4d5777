# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which annotator labels best?
#
# **The claim (Figures 3 and 5).** Pseudo-labels improve from the pre-determined annotator through
# self-training and vanilla co-training to deep co-training. On CIFAR-10 the first stays near 73% whatever the
# pool, while the last climbs from 80% to 90%. On SVHN the figures are 82% against 89% to 92%.
#
# Every annotator is a CNN13, or a pair of them, with the same labelled images, augmentation and optimiser.
# The pool's true labels are used for scoring only. [The methods chapter](annotators.md) defines each
# annotator.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
pools = None  # for CIFAR-10
svhn_pools = None
datasets = ["cifar", "svhn"]
methods = None  # any of rctlib.catalogue.ANNOTATORS
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled
difference = "js"  # or cross-entropy, as in Qiao et al.

# %% tags=["hide-input"]
from dataclasses import replace
from functools import partial

from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import choice, count, integer, listed

seeds = listed("seeds", seeds, integer)
sizes = {"cifar": listed("pools", pools, count), "svhn": listed("svhn_pools", svhn_pools, count)}
datasets = listed("datasets", datasets, partial(choice, options=sizes))
methods = listed("methods", methods, partial(choice, options=catalogue.ANNOTATORS))
cotraining = {"cotrain_eps": cotrain_eps, "lambda1": lambda1, "lambda2": lambda2, "lambda3": lambda3}
ORDER = ["pre-determined", "deep-co-training", "vanilla-co-training", "self-training", "fixmatch", "pretrained"]


def grid(p):
    for dataset in datasets:
        options = sizes[dataset] or p.source(dataset).pools
        for method in methods or p.annotators(dataset):
            # The annotators from beyond the paper run on the largest pool only.
            for pool in options if method in catalogue.PAPER_ANNOTATORS else [max(options)]:
                headline = pool == max(options)
                for seed in seeds or (p.seeds if headline else p.seeds[:1]):
                    run = p.annotator(dataset, method, pool=pool, seed=seed, difference=difference, **cotraining)
                    priority = 50 if not headline else 43 if dataset == "svhn" else 10 + ORDER.index(method)
                    shown = {"headline": headline, "curve": seed in (seeds or p.seeds[:1])}
                    yield cell(run, priority, dataset=dataset, method=method, pool=pool, **shown)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# First, every annotator on the largest pool. Those marked \* are not in the paper, and † uses outside data:
# it starts from a model that was pretrained on other images. The paper's values for digits are for the full
# SVHN, with which the SVHN sample is not comparable.


# %% tags=["hide-input"]
STATED = {
    "cifar": {"pre-determined": 0.73, "deep-co-training": 0.90},
    "svhn": {"pre-determined": 0.82, "deep-co-training": 0.92},
}


def title(rows):
    return catalogue.DATA[rows.run.iloc[0].data].title


def largest(table):
    figure, axes = plots.panels(1, table.dataset.nunique(), height=2.4)
    for ax, (dataset, rows) in zip(axes, table.groupby("dataset", sort=False), strict=True):
        name = f"{title(rows)}, pool of {rows.pool.max():,}"
        plots.bars(ax, rows, "pseudo-label accuracy", name, stated=STATED[dataset])
    return plots.legend(figure, table[:0], stated_in_the_paper=plots.STATED_MARK)


study.show(
    largest,
    "Bars of pseudo-label accuracy on the largest pool, one for each annotator.",
    only="headline",
    part="dataset",
    headline=True,
)

# %% [markdown]
# Against the size of the pool, this is Figure 3; its orange and dark blue lines alone are Figure 5. A curve
# takes the same seeds at every pool, so that a difference between seeds cannot pass for a slope.


# %% tags=["hide-input"]
def draw(table):
    figure, axes = plots.panels(1, table.dataset.nunique(), height=3.2)
    for ax, (dataset, rows) in zip(axes, table.groupby("dataset", sort=False), strict=True):
        for method, value in STATED[dataset].items():
            ax.axhline(value, **plots.STATED | {"color": plots.METHODS[method][1]})
        plots.lines(ax, rows, "pool", xlabel="pool size", ylabel="pseudo-label accuracy", title=title(rows))
    return plots.legend(figure, table, stated_in_the_paper=plots.STATED)


study.show(draw, "Pseudo-label accuracy against pool size, one line for each annotator.", only="curve", part="dataset")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    for dataset, rows in table.groupby("dataset", sort=False):
        name, (baseline, best) = title(rows), STATED[dataset].values()
        top = {method: rows[(rows.method == method) & (rows.pool == rows.pool.max())] for method in ORDER}
        ladder = catalogue.PAPER_ANNOTATORS
        for lower, upper in zip(ladder, ladder[1:], strict=False):
            text = f"{name}: {plots.METHODS[upper][0]} beats {plots.METHODS[lower][0]}"
            yield verdicts.higher("Fig. 3", text, top[upper], top[lower])
        first, deep = top["pre-determined"], top["deep-co-training"]
        yield verdicts.higher("Fig. 5", f"{name}: deep co-training beats pre-determined", deep, first)
        small = rows[(rows.method == "deep-co-training") & (rows.pool == rows.pool.min())]
        yield verdicts.higher("Fig. 5", f"{name}: deep co-training gains from a larger pool", deep, small)
        if rows.run.iloc[0].data == "svhn-sample":
            first = deep = rows[:0]  # the stated values are for the full set
        name = name.removesuffix(" sample")
        text = f"{name}: pre-determined labels about {baseline:.0%}"
        about = verdicts.within("Fig. 5", text, first, baseline - 0.02, baseline + 0.02)
        # A smaller scale can excuse a baseline that is too weak, but not one that is too strong.
        yield replace(about, absolute=bool(first.accuracy.mean() < baseline))
        yield verdicts.within("Fig. 5", f"{name}: deep co-training reaches {best:.0%}", deep, best, 1)


study.judge(claims)

# %% [markdown]
# ## What the stored runs show
#
# **Learning from the pool gives better labels**, as the paper says: the pre-determined annotator comes last
# on both data sets, at every pool. On the SVHN sample, deep co-training also beats vanilla by over a point
# with each of three seeds, though [not on a longer schedule](longer_training.ipynb), and vanilla is level with
# self-training. On CIFAR-10, four parts of the claim do not show.
#
# **The baseline is not as weak as stated.** At full width, with the same augmentation and optimiser as its
# rivals, the pre-determined annotator is far above the paper's 73%. That alone is over two fifths of the
# paper's gap between 73% and 90%.
#
# **A larger pool does not improve the labels.** On the `laptop` schedule, no annotator moves by a point between
# the smallest pool and the largest (one seed). Our pools all get the same number of updates, and the paper's the
# same number of epochs; [that alone can turn a flat curve into a steep one](pool_gain.ipynb).
#
# **Deep co-training stops short of 90%, and is level with vanilla at full width.** There are three suspects.
#
# - *The schedule.* Our longest run on CIFAR-10 has 50 epochs, and the paper's 600. Co-training gains a lot from
#   more updates, so this is the likeliest reason for missing 90%. Whether it would also part deep from vanilla is
#   open: the paper sees that only [after 300 epochs](total_variance.ipynb), but on the SVHN sample a longer
#   schedule brings them together.
# - *The size of the adversarial term.* On the SVHN sample,
#   [a 25-fold range of λ₂ and a 16-fold range of ε](cotraining_explorer.ipynb) lift the labels by less than
#   half a point above the paper's setting.
# - *Its form.* [A chapter of its own](difference_term.ipynb) tries the cross-entropy of the original code on
#   the SVHN sample, where it does no better.
#
# The network is not the limit: FixMatch reaches 90% with the same CNN13 and less arithmetic.
#
# **On the `laptop` schedule, self-training beats both kinds of co-training**, at every pool (three seeds at the
# largest). The paper's ranking does not reproduce there, but the lead goes
# [once both train three times as long](longer_training.ipynb).
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("annotator_comparison")
