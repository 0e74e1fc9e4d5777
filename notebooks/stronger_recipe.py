# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Past the bottleneck
#
# If pseudo-labels bound robustness, better annotators should lift it. This chapter is not in the paper. It
# adds two annotators and a stronger way to train on their labels.
#
# - **FixMatch** trains on a heavily distorted view of a pool image whenever a lightly shifted view is
#   classified with confidence. It uses no outside data.
# - **pretrained** fits a linear probe on frozen DINOv2 features and smooths it over each image's neighbours.
#   **It uses outside data**, so it answers a practitioner's question and not the paper's.
# - **The recipe** is TRADES with λ = 6, soft pseudo-labels, a quarter of each batch from the labelled images,
#   an average of the weights, and the last checkpoint within noise of the best on a held-out tenth of the
#   labels. Each part is a parameter.
#
# *RCT* is TRADES at the paper's λ = 1. A higher λ alone trades standard accuracy for robustness, so the
# recipe also has to beat *RCT, same λ*, and the paper's other trainer, *RCT, Madry*.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
eps = 0.031
trades_lambda = 6
soft = True
labelled_share = 0.25
average = 0.99
keep_best = True

# %% tags=["hide-input"]
from dataclasses import replace

from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.runs import cost
from rctlib.support.values import integer, listed

seeds = listed("seeds", seeds, integer)
recipe = {
    "trades_lambda": trades_lambda,
    "soft": soft,
    "labelled_share": labelled_share,
    "average": average,
    "keep_best": keep_best,
}
PIPELINES = {
    "RCT, Madry": ("deep-co-training", {"method": "madry"}, 45),
    "RCT": ("deep-co-training", {}, 45),
    "RCT, same λ": ("deep-co-training", {"trades_lambda": trades_lambda}, 45),
    "recipe, fixmatch": ("fixmatch", recipe, 45),
    "recipe, pretrained": ("pretrained", recipe, 25),
}


def grid(p):
    for seed in seeds or p.seeds[:1]:
        for method, (annotator, settings, priority) in PIPELINES.items():
            if annotator in p.annotators("cifar"):
                labels = p.annotator("cifar", annotator, seed=seed)
                model = p.robust("cifar", network="resnet10", labels=labels, eps=eps, **{"method": "trades"} | settings)
                work = cost.operations(labels) + cost.operations(model)
                yield cell(labels, priority, method=method, test="labels", work=work)
                yield cell(model, priority, method=method, test="standard", work=work)
                for attack in ("pgd-20", "strong"):
                    yield cell(p.evaluation(model, attack, eps=eps), priority, method=method, test=attack, work=work)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Every robust model is a ResNet10 with the same number of updates. \* is not in the paper; † uses outside
# data.

# %% tags=["hide-input"]
TESTS = {
    "labels": "pseudo-label accuracy",
    "standard": "standard accuracy",
    "pgd-20": "PGD-20 accuracy",
    "strong": "strong-attack accuracy",
}


def draw(table):
    figure, axes = plots.panels(2, 2, height=0.8 + 0.25 * table.method.nunique())
    for ax, (test, name) in zip(axes, TESTS.items(), strict=True):
        plots.bars(ax, table[table.test == test], name)
    return figure


study.show(
    draw,
    "Bars of label, standard and robust accuracy for RCT and for the recipe with two stronger annotators.",
    part="method",
)

# %% [markdown]
# ## The verdict
#
# These claims are ours. Compute counts the arithmetic of labelling and of robust training together, and
# leaves out the pretraining of DINOv2.


# %% tags=["hide-input"]
RIVALS = {"RCT": "RCT", "RCT, same λ": "RCT at the same λ", "RCT, Madry": "RCT with Madry training"}


def claims(table):
    def at(method, test):
        return table[(table.method == method) & (table.test == test)]

    yield verdicts.higher(
        "Ours", "FixMatch labels better than deep co-training", at("recipe, fixmatch", "labels"), at("RCT", "labels")
    )
    for method in table.method[table.method.str.startswith("recipe")].unique():
        name = method.replace(", fixmatch", " on FixMatch labels").replace(
            ", pretrained", " on pretrained labels (outside data)"
        )
        for rival, words in RIVALS.items():
            work = at(method, "labels").work.mean() / at(rival, "labels").work.mean()
            for test in ("standard", "strong"):
                text = f"The {name} beats {words} in {TESTS[test]}"
                claim = verdicts.higher("Ours", text, at(method, test), at(rival, test))
                yield replace(claim, schedule=f"{work:.0%} of its compute")


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# **The annotators work.** FixMatch labels better than deep co-training at both scales, with less arithmetic,
# and `pretrained` is better again. FixMatch does take three times the updates; given as many on `laptop`,
# [vanilla co-training is level with it](longer_training.ipynb) (one seed).
#
# **The recipe's robustness is mostly λ's.** It is well above RCT at the paper's λ = 1, and pays for that in
# standard accuracy. Against RCT at the same λ it is slightly ahead on clean images, and no more robust beyond
# the margin, even with nearly perfect labels.
#
# **On short schedules, Madry training is the better choice.** With RCT's poorer labels it is still the most
# robust model at both scales, though by less than the strong attack's margin. It gives up a point or two on
# clean images. Whether the recipe wins on a long schedule has not been run.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("stronger_recipe")
