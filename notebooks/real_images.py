# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What it looks like
#
# The other chapters count images. This one shows them: what an attack does to a picture, which pictures the
# annotators get wrong, and which the queue finds hard. Each is chosen by a rule that stands in the code. The
# images and their true labels are CIFAR-10's {cite:p}`krizhevsky2009`.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # or smoke, which tests the code on tiny built-in data

# %% tags=["hide-input"]
from rctlib import attacks, catalogue, data, evaluate, models, shipped, trainers
from rctlib.book import explorers, gallery, plots
from rctlib.book.study import train_now
from rctlib.runs import artefacts, profiles
from rctlib.runs.store import Store

import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import Markdown, display

p, store = profiles.get(profile), Store()
x, y, x_test, y_test = data.load(p.cifar.data)
names = np.array(catalogue.class_names(p.cifar.data))
methods = [*catalogue.PAPER_ANNOTATORS, "fixmatch", "pretrained"]
label_runs = {method: p.annotator("cifar", method) for method in methods if method in p.annotators("cifar")}
train_now(list(label_runs.values()), store)  # those that are not stored

about = f"{catalogue.DATA[p.cifar.data].title} · 1 seed at {p.name}"
warning = " This is a test of the code, not a result." * (p.name == "smoke")

# %% [markdown]
# ## An attack
#
# The *robust* model ships with the book: [the speedrun](speedrun.ipynb) trained it against changes of 8/255, on
# 4,000 true labels and the `pretrained` annotator's for the rest. The *plain* one is that
# network at half the width, which we train here briefly on the true labels, with no attack.

# %%
plain = trainers.speedrun(x, y, eps=0, updates=p.robust_updates // 5).model
robust = plain if profile == "smoke" else shipped.robust_model()  # smoke's images are not CIFAR-10's
both = {"plain": plain, "robust": robust}

# The first test images that both get right, from different classes.
right = sum(evaluate.predict(model, x_test[:100]).argmax(1) == y_test[:100] for model in both.values())
order = right.argsort(descending=True, stable=True)
chosen = order[~pd.Series(y_test[order]).duplicated().to_numpy()][:4]
images, truth = x_test[chosen] / 255, y_test[chosen]

# %% [markdown]
# PGD may move every pixel by 8 of its 255 levels. In each row the middle picture is that change, amplified, and the
# right one is the sum. Under a picture stands the model's answer, with a cross if it is wrong.

# %%
cards = []
for name, model in both.items():
    attacked = attacks.pgd(model, images, truth, eps=8 / 255, steps=20, seed=0)
    cards.append(gallery.attack(f"The {name} model", model, images, attacked, truth, names))
gallery.sheet(*cards, caption=f"{about} · PGD-20 at ε = 8/255.{warning}")

# %% [markdown]
# ## Move ε
#
# Four images are an anecdote, so we also attack two hundred at each radius. PGD is quick, but it can
# overstate robustness; [the strong attack](attack_strength.ipynb) is the one to judge by.

# %%
radii, n = [level / 255 for level in (0, 1, 2, 4, 8, 16, 32)], min(200, len(y_test))
sweep = pd.DataFrame(
    (name, eps, evaluate.robust_accuracy(model, x_test[:n], y_test[:n], eps=eps, attack="pgd-10"))
    for name, model in both.items()
    for eps in radii
).set_axis(["model", "eps", "accuracy"], axis=1)
sweep["stop"] = sweep.eps.map(radii.index)

# %% tags=["hide-input"]
(ax,) = explorers.panels(1)
style = {"palette": [plots.GREY, plots.BLUE], "markers": ["s", "o"], "dashes": False}
sns.lineplot(sweep, x="stop", y="accuracy", hue="model", style="model", ax=ax, **style)
ax.set_xticks(range(len(radii)), [round(255 * eps) for eps in radii])
ax.set(xlabel="ε × 255")
plots.percent(ax, "accuracy under PGD-10")


def present(eps):
    cards = []
    for here in sweep[sweep.eps == eps].itertuples():
        ax.plot(here.stop, here.accuracy, **explorers.RING)
        attacked = attacks.pgd(both[here.model], images, truth, eps=eps, steps=10, seed=0)
        sure, answer = evaluate.predict(both[here.model], attacked).softmax(1).max(1)
        captions = [f"{names[label]}\n{share:.0%} sure" for label, share in zip(answer, sure, strict=True)]
        title = f"The {here.model} model: {here.accuracy:.0%} of {n} right"
        cards.append(gallery.card(title, attacked, captions, answer != truth))
    return gallery.sheet(*cards)


caption = f"{about} · the first {n} test images.{warning}"
explorers.explore(present, [ax], {"ε": radii}, sweep, alt="Accuracy of both models against ε", caption=caption)

# %% [markdown]
# ## What each annotator gets wrong
#
# These are the stored pseudo-labels behind [the comparison of annotators](annotator_comparison.ipynb). For each
# annotator we show four of the mistakes of which it is surest: its label first, and the true one below.

# %%
pool = data.split(y, p.cifar.labelled)[1][: p.cifar.pools[-1]]
cards, mistakes = [], {}
for method, run in label_runs.items():
    labels, probabilities = artefacts.load_labels(store, run)
    wrong = labels != y[pool]
    mistakes[method] = pd.DataFrame({"true": names[y[pool]], "label": names[labels]})[wrong.numpy()]
    surest = (probabilities.amax(1) * wrong).argsort(descending=True, stable=True)[:4]
    captions = [f"{names[labels[i]]}\n{names[y[pool[i]]]}" for i in surest]
    title = f"{plots.label(method)}: {wrong.float().mean():.1%} wrong"
    cards.append(gallery.card(title, x[pool[surest]], captions, wrong[surest]))
notes = "* Not in the paper. † Uses outside data."
gallery.sheet(*cards, caption=f"{about} · a pool of {len(pool):,}. {notes}{warning}")

# %% [markdown]
# Uniform noise would spread the mistakes evenly over all ordered pairs of classes, and two annotators would
# seldom err on the same image. The table gives each annotator's commonest confusion with its share of the mistakes,
# and the share that the pre-determined annotator also gets wrong.

# %% tags=["hide-input"]
rows = {}
for method, made in mistakes.items():
    shared = made.index.isin(mistakes["pre-determined"].index)
    for (true, label), share in made.value_counts(normalize=True).head(1).items():
        rows[plots.label(method)] = {"commonest": f"{true} as {label} ({share:.0%})", "shared": f"{shared.mean():.0%}"}
pd.DataFrame.from_dict(rows, orient="index")

# %% [markdown]
# ## What the queue draws
#
# [Hard mining](hard_mining.ipynb) always trains on the examples of highest loss. We train its 1-Lipschitz network,
# and count how often each image comes up. Uniform sampling would draw every one once an epoch.

# %%
subset, _ = data.split(y, p.mining_images)
network = models.aol_mlp(len(names), p.mining_width, p.mining_depth, size=x.shape[-1])
epochs = p.mining_epochs[len(p.mining_epochs) // 2 - 1]
draws = trainers.lipschitz(network, x[subset], y[subset], sampling="priority", epochs=epochs).draws

cards = []
for title, (times, index) in {"Drawn most": draws.topk(8), "Drawn least": draws.topk(8, largest=False)}.items():
    captions = [f"{names[label]}\n{count} times" for label, count in zip(y[subset[index]], times, strict=True)]
    cards.append(gallery.card(title, x[subset[index]], captions))
gallery.sheet(*cards, caption=f"{about} · {len(subset):,} training images, {epochs} epochs, α = 0.1.{warning}")

# %% tags=["hide-input"]
contrast = (x[subset].float() / 255).flatten(1).std(1)[draws.argsort(stable=True)]
low, high = (part.mean() for part in (contrast[-len(subset) // 10 :], contrast[: len(subset) // 10]))
if low < 0.8 * high and not warning:
    display(
        Markdown(
            f"To this network, hard often means faint. The pixels of the tenth drawn most have a standard deviation of "
            f"{low:.2f} on average, and those of the tenth drawn least {high:.2f}."
        )
    )

# %% [markdown]
# ## Rerun it
#
# ```bash
# rct run real_images
# ```
