# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does “deep” add to co-training?
#
# Deep co-training is vanilla co-training plus one term, on the peer's adversarial images, and costs nearly
# three times as much. In [our runs](annotator_comparison.ipynb) that term gains about a point at best. One
# suspect is how it is written. The paper uses the Jensen–Shannon divergence, where the code of
# {cite:t}`qiao2018` uses cross-entropy, with the same weight of 0.5. For nearby predictions
#
# $$\begin{aligned} \mathrm{JS}(p, q) &\approx \tfrac14 \mathrm{KL}(p \,\|\, q), \\
# \mathrm{CE}(p, q) &= \mathrm{KL}(p \,\|\, q) + H(p). \end{aligned}$$
#
# So cross-entropy pulls about four times as hard, and its entropy $H$ also rewards confident predictions on
# the pool. This chapter, which is not in the paper, trains both.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's
dataset = None  # cifar or svhn; None takes svhn for the laptop profile, whose CIFAR-10 runs are too short to tell

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import integer, listed

seeds = listed("seeds", seeds, integer)
ANNOTATORS = {
    "vanilla-co-training": ("vanilla-co-training", "js"),
    "deep-co-training": ("deep-co-training", "js"),
    "cross-entropy": ("deep-co-training", "cross-entropy"),
}


def grid(p):
    source = dataset or ("svhn" if p.name == "laptop" else "cifar")
    for seed in seeds or p.seeds:
        for method, (annotator, difference) in ANNOTATORS.items():
            yield cell(p.annotator(source, annotator, difference=difference, seed=seed), 45, method=method)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure


# %% tags=["hide-input"]
def draw(table):
    figure, (left, right) = plots.panels(1, 2, height=2.4)
    plots.bars(left, table, "pseudo-label accuracy")
    plots.variation(right, table)
    return figure


study.show(draw, "Label accuracy and total variation for vanilla co-training, and for deep with either divergence.")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    vanilla, js, cross_entropy = (table[table.method == method] for method in ANNOTATORS)
    name = catalogue.DATA[table.run.iloc[0].data].title
    yield verdicts.higher("Ours", f"{name}: with JS, deep co-training beats vanilla", js, vanilla)
    yield verdicts.higher("Ours", f"{name}: with cross-entropy, it beats vanilla", cross_entropy, vanilla)
    yield verdicts.higher("Ours", f"{name}: cross-entropy beats JS", cross_entropy, js)


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# On the SVHN sample, cross-entropy labels no better than JS, and both are about a point above vanilla
# co-training. Which of the two leads changes with the seed, and the margin leaves cross-entropy room for about a
# point at most. So the paper's change of divergence hides no large gain here. On CIFAR-10 the two have not been
# compared.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("difference_term")
