# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How soon can a model be robust?
#
# This chapter is not in the paper. A training step is already near what the processor can do, so what is left
# is to need fewer and cheaper steps. The *speedrun* is our recipe for that, and the default of `rct train`:
#
# - **A small network**, `models.swift`, which halves the image at once and does most of its work at 8 and 4 pixels.
# - **Muon** {cite:p}`jordan2024muon` for the filters, which makes every update orthogonal, and a linear decay.
# - **One attack step** from a noisy start {cite:p}`dejorge2022`, where Madry training takes ten.
# - **A focus** on the images that can be won: each weighs 1 + 4*p*, where *p* is its label's probability
#   {cite:p}`leng2022`.
#
# ```python
# from rctlib import data, shipped, trainers
#
# x, y, x_test, y_test = data.load("cifar10")
# model = trainers.speedrun(x, y, eps=8 / 255, updates=1500).model  # `updates` alone sets the effort
# model = shipped.robust_model()  # or take the one that comes with the book
# ```
#
# The settings were chosen on training images that were kept out of training, with one seed for each trial.
# Every score here is on test images, under [the strong attack](manual/evaluation.md).

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes seed 0, and shows the profile's others once they are stored
dataset = "cifar"
updates = 1000  # of each run that leaves an ingredient out
eps = "8/255"

# %% tags=["grid", "hide-input"]
import json

from rctlib import shipped
from rctlib.book import figures, plots
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, metrics, select
from rctlib.runs import cost
from rctlib.support import files

import numpy as np
import pandas as pd
import seaborn as sns

study = Study("speedrun", globals(), dataset="cifar", updates=1000, eps=8 / 255)

# %% [markdown]
# ## The sprint
#
# How long does it take to reach 35% on CIFAR-10 at 8/255, with all labels? Each dot is a complete training, clocked
# from the call to the weights and attacked on all 10,000 test images. The rivals are plain PyTorch loops with SGD: one
# around torchattacks' PGD-10 as documented, and one with a single step {cite:p}`wong2020` and channels-last.
# They have our network and augmentation, and the better of two rates. The second, like us, takes bf16 where the
# processor has it; [the rest of our fast path](manual/performance.md#the-fast-path) counts as part of the recipe.
# `python -m benchmarks.sprint` measures all three in one run.

# %%
clocked = json.loads((files.PROJECT / "book" / "sprint.json").read_text())
sprint = pd.DataFrame(clocked["rows"])
means = sprint.groupby(["contender", "updates"], as_index=False)[["seconds", "clean", "strong"]].mean()
means.round(3)

# %%
figure = sns.relplot(means, x="seconds", y="strong", height=3, aspect=1.5, **plots.lines(means, "contender"))
figure.ax.axhline(0.35, color=plots.GREY, linestyle=":")
plots.percent(figure.set(xscale="log", xlabel="seconds on one thread", title="CIFAR-10"), "strong attack")
caption = "{name}, {precision}, {side_by_side} runs side by side".format(**clocked["hardware"])
caption += " · CIFAR-10 · seed 0, and the mean of three for our longest run."
figures.show(figure, "Robust accuracy against training time, for us and two rivals.", caption, "speedrun", 0, sprint)

# %% tags=["claims", "hide-input"]
clocked = json.loads((files.PROJECT / "book" / "sprint.json").read_text())
means = pd.DataFrame(clocked["rows"]).groupby(["contender", "updates"], as_index=False).mean()
ours = select(means, contender="speedrun")
last = ours.iloc[-1]
study.finding(
    last.strong >= 0.35, f"**The speedrun reaches {last.strong:.1%} in {last.seconds:.0f} seconds** (three seeds)."
)
for name, rows in means[means.contender != "speedrun"].groupby("contender"):
    best = rows.iloc[-1]
    level = np.exp(np.interp(best.strong, ours.strong, np.log(ours.seconds)))
    study.finding(
        best.strong < last.strong,
        f"*{name}* has {best.strong:.1%} after {best.seconds:,.0f} seconds, which is {best.seconds / last.seconds:.1f} "
        f"times as long. Read between our dots, the speedrun gets that far in {level:.0f} seconds, or "
        f"**{best.seconds / level:.1f} times sooner**." + " It has not been run to 35%." * bool(best.strong < 0.35),
    )

# %% [markdown]
# ## What each ingredient is worth
#
# Each run leaves one out and keeps the number of updates. Seeds 1 and 2, and ResNet10, which takes about three
# times as long, are marked `later`: the notebook shows those that are stored, and does not train the others.

# %% tags=["grid"]
WITHOUT = {
    "the recipe": {},
    "SGD for Muon": dict(optimiser="sgd", lr=0.5, weight_decay=2e-4),
    "no focus": dict(focus=0),
    "no noise": dict(noise=0),
    "ResNet10 for swift": dict(network="resnet10", width=16),
}


def grid(p):
    for seed in (seeds or p.seeds) if p.name == study.profile.name else ():
        for name, change in WITHOUT.items():
            model = p.speedrun(dataset, updates, eps=eps, seed=seed, **change)
            images = p.evaluation(model, "pgd-20").images // 2
            for run in (model, p.evaluation(model, "strong", eps=eps, images=images)):
                yield run, dict(variant=name, later=not seeds and (seed > 0 or "network" in change))


runs = study.runs(grid)

# %%
shown = complete(runs)
gaps = study.gaps(shown, "variant", against="the recipe", by=["data", "test"])
gaps["panel"] = gaps.data + "\n" + gaps.test.map(plots.label)
figure = plots.intervals(gaps, y="variant", col="panel", hue="scale", xlabel="minus the recipe, points")
study.show(figure, shown, "Standard and robust accuracy without each ingredient, minus the recipe's.", gaps)

# %% tags=["hide-input"]
robust, clean = (-select(gaps, test=test).set_index("variant").estimate for test in ("strong", "standard"))
if {"SGD for Muon", "no focus", "no noise"} <= set(robust.index):
    study.finding(
        robust["SGD for Muon"] > robust["no focus"] > 0.5 > abs(robust["no noise"]) and clean["no focus"] < 0,
        f"**Muon matters most**, with {robust['SGD for Muon']:.1f} points under the strong attack. The focus adds "
        f"{robust['no focus']:.1f}, and costs {-clean['no focus']:.1f} on clean images. In runs this short the noise "
        "adds no robustness that we can measure. It is there against catastrophic overfitting in longer ones.",
    )

# %% [markdown]
# The strong attack has half of the test images here. The focus gives less to hard images, and so to hard classes;
# `focus=0` weighs all images alike.
#
# ## Other data, other radii
#
# The recipe was tuned on CIFAR-10 at 8/255 alone. Here it meets [Madry training](label_ladder.ipynb) as this book
# otherwise runs it, with SGD and one step, on the SVHN sample and on the true labels. *Cost* is arithmetic, as a
# share of Madry training's.


# %% tags=["grid"]
def elsewhere(p):
    for radius in (0.0156, 0.031) if p.name == study.profile.name else ():
        plain = p.robust("svhn", "madry", "cnn13", eps=radius)
        for model in (plain, p.speedrun("svhn", 1000, eps=radius, eps_warmup=0)):
            for run in (model, p.evaluation(model, "strong", eps=radius)):
                share = round(cost.operations(model) / cost.operations(plain), 2)
                yield run, dict(radius=radius, cost=share, later=model == plain and radius != p.svhn.eps)


digits = study.runs(elsewhere)

# %%
digits["percent"] = 100 * digits.accuracy
digits.pivot_table("percent", ["radius", "method", "cost"], "test").round(1)

# %% tags=["claims", "hide-input"]
for radius, rows in digits.groupby("radius"):
    ours, plain = (
        {test: mean(rows, method=name, test=test) for test in ("standard", "strong")} for name in ("speedrun", "madry")
    )
    study.finding(
        True,
        f"At {radius:g} the speedrun is {100 * (ours['strong'] - plain['strong']):+.1f} points from Madry training "
        f"under the strong attack, and {100 * (ours['standard'] - plain['standard']):+.1f} on clean images.",
    )
study.finding(True, study.caption(digits))

# %% [markdown]
# ## With few labels
#
# These runs on CIFAR-10 have 4,000 labels, or 40, and learn an annotator's probabilities for the other images. The
# `pretrained` annotator uses outside data. The *hour* entries are sized for two cores with bf16, labelling
# included, and the *GPU* entry for 15 minutes of an H100. Two cores without bf16 get through about a third as many
# updates, and label with FixMatch as `rct label` runs it. The *shipped* model has half the updates of the pretrained
# hour entry. The table has those that are stored, with the share of right labels, and `rct plan` queues the others.


# %% tags=["grid"]
def entries(p):
    def entry(name, length, labels):
        model = p.speedrun("cifar", length, labels)
        place = dict(entry=name, length=length, later=True)
        yield labels, place | dict(test="labels")
        for run in (model, p.evaluation(model, "strong", eps=8 / 255, images=10_000)):
            yield run, place

    if p.name == "laptop":
        yield from entry("short, pretrained", 3000, shipped.RUN.labels)
        yield from entry("shipped, pretrained", shipped.RUN.updates, shipped.RUN.labels)
        for seed in p.seeds:
            yield from entry("hour without bf16", 6500, p.fast_labels("cifar", 6000, seed=seed))
            yield from entry("hour", 20_000, p.good_labels("cifar", seed=seed))
        yield from entry("hour, pretrained", 24_000, p.annotator("cifar", "pretrained"))
        yield from entry("hour, pretrained, 40", 24_000, p.annotator("cifar", "pretrained", labelled=40, pool=49_960))
    if p.name == "gpu":
        yield from entry("GPU", 60_000, p.good_labels("cifar", width=128, updates=30_000))


few = study.runs(entries)

# %%
few = few.reindex(columns=few.columns.union(["entry", "length", "test"])).assign(percent=100 * few.accuracy)
few.pivot_table("percent", ["entry", "length"], "test").dropna().round(1)

# %% tags=["claims", "hide-input"]
clean, strong = (mean(few, entry="shipped, pretrained", test=test) for test in ("standard", "strong"))
study.finding(True, f"**The shipped model has {strong:.1%} under the strong attack**, and {clean:.1%} on clean images.")
hour = select(few, entry="hour without bf16", status="ok")
labels, clean, strong = (mean(hour, test=test) for test in ("labels", "standard", "strong"))
labelling, training = (mean(hour, "seconds", test=test) / 60 for test in ("labels", "standard"))
study.finding(
    True,
    f"**Without outside data, {labelling + training:.0f} minutes of two cores give {strong:.1%}**, and {clean:.1%} on "
    f"clean images. Labelling takes {labelling:.0f} of them, and gets {labels:.1%} of the pool right.",
)
fast, slow = study.profile.fast_labels("cifar", 6000), study.profile.annotator("cifar", "fixmatch")
study.finding(
    True,
    f"FixMatch on the paper’s CNN13 gets {metrics(study.store, slow).get('accuracy', np.nan):.1%} right from the same "
    f"4,000 labels, for {cost.operations(slow) / cost.operations(fast):.0f} times the arithmetic.",
)
attacked = select(few, test="strong", status="ok").entry
waiting = "; ".join(sorted(f"*{name}*" for name in set(few.entry) - set(attacked)))
study.finding(True, study.caption(few) + f" Not yet run: {waiting}." * bool(waiting))

# %% [markdown]
# The strong attack is our own. Here it stands beside the authors' AutoAttack {cite:p}`croce2020`, on the first
# test images, for the short model and the shipped one.


# %% tags=["grid"]
def check(p):
    for attack in ("strong", "autoattack") if p.name == "laptop" else ():
        short = p.speedrun("cifar", 3000, shipped.RUN.labels)
        for name, model, images in [("short", short, 200), *(("shipped", shipped.RUN, n) for n in (200, 1000))]:
            yield p.evaluation(model, attack, eps=8 / 255, images=images), dict(entry=name, first=images, later=True)


checked = study.runs(check, "test", "entry", "first")

# %% tags=["claims", "hide-input"]
for (name, first), rows in checked.groupby(["entry", "first"], sort=False):
    ours, theirs = (mean(rows, test=attack) for attack in ("strong", "autoattack"))
    text = f"On {first:,} images, the {name} model has {ours:.1%} under our attack and {theirs:.1%} under AutoAttack."
    study.finding(not ours - theirs > 0.01, text)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
