# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Robust co-training, start to finish
#
# A classifier is *robust* if no small change to an image can change its answer. Learning that takes many labelled
# images, and labels are dear. Robust co-training {cite:p}`zhang2019bottleneck` makes do with few: two networks teach
# each other to label a large pool, and a third is trained against attacks on the result.
#
# This chapter does all of it on CIFAR-10 {cite:p}`krizhevsky2009`, in minutes on a laptop. Its networks are small
# and its schedules short, so it shows how the method works, and not how well.

# %% tags=["remove-input"]
from rctlib.book import gallery

gallery.diagram("cotraining")

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke tests the code on tiny built-in data
cotraining_updates = 500
robust_updates = 1200
seed = 0

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.runs import profiles
from rctlib.support import values

source, seed = profiles.get(profile).cifar, values.integer("seed", seed)
dataset, labels_known = source.data, source.labelled
cotraining_updates = values.count("cotraining_updates", cotraining_updates)
robust_updates = values.count("robust_updates", robust_updates)
about = f"{catalogue.DATA[dataset].title} · seed {seed}."
if profile == "smoke":
    cotraining_updates = robust_updates = 8
    about += " This is a test of the code, not a result."

# %% [markdown]
# ## Look at the images
#
# A data set is four tensors. Images are bytes, N × 3 × 32 × 32, and labels are class numbers. The first call
# downloads them.

# %%
from rctlib import annotators, attacks, data, evaluate, models, trainers

import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown

x, y, x_test, y_test = data.load(dataset)
names = np.array(catalogue.class_names(dataset))
gallery.sheet(gallery.card("Training images", x[:8], names[y[:8]]), caption=about)

# %% [markdown]
# ## Split
#
# We keep the labels of a few images, the same number from each class. The rest are the *pool*. Its true labels
# are put aside: no training sees them, and they only tell us afterwards how well it was labelled.

# %%
known, pool = data.split(y, labels_known, seed=seed)
x_known, y_known = x[known], y[known]
x_pool, y_hidden = x[pool], y[pool]
Markdown(f"{len(known):,} images keep their label, and {len(pool):,} lose it.")

# %% [markdown]
# ## Annotate
#
# The *annotator* is [deep co-training](annotators.md). Both networks learn the known labels. λ₁ weighs their
# agreement on the pool. λ₂ and λ₃ weigh the term that should keep them different: each is shown images made to fool the
# other, and must not be fooled. These are the paper's values. The network and the optimiser are not the
# paper's, but those of [the speedrun](speedrun.ipynb), our recipe for short schedules.

# %%
method = annotators.DeepCoTraining(lambda1=10, lambda2=0.5, lambda3=0.5)
training = dict(model=lambda: models.swift(len(names)), optimiser="muon", lr=0.2, seed=seed)
annotation = annotators.annotate(method, x_known, y_known, x_pool, updates=cotraining_updates, **training)
y_pseudo = annotation.labels
wrong = y_pseudo != y_hidden
Markdown(f"**{evaluate.share(~wrong):.1%}** of the pool's pseudo-labels are right.")

# %% [markdown]
# ## See the wrong labels
#
# Here are the first mistakes in the pool, and those of which the annotator is surest. Its label comes first, and the
# true one below.

# %%
first = wrong.nonzero()[:4, 0]
surest = (annotation.confidence * wrong).topk(4).indices
cards = []
for title, i in ("The first mistakes", first), ("The surest mistakes", surest):
    captions = map("{}\n{}".format, names[y_pseudo[i].tolist()], names[y_hidden[i].tolist()])
    cards.append(gallery.card(title, x_pool[i], captions, wrong[i]))
gallery.sheet(*cards, caption=about)

# %% [markdown]
# ## Train
#
# A new network now learns from the known labels and the pseudo-labels together, mistakes and all. Before each update,
# an attack moves every pixel by about ε = 8 of its 255 levels, in the direction that hurts most, and the network learns
# from the moved image. The paper's attack takes ten steps, and the speedrun's one.

# %%
eps = 8 / 255
x_all = torch.cat([x_known, x_pool])
y_all = torch.cat([y_known, y_pseudo])
trained = trainers.speedrun(x_all, y_all, eps=eps, updates=robust_updates, seed=seed)

# %% [markdown]
# ## Attack
#
# Did it work? We test it beside the annotator's own network. *Standard* accuracy is on clean test images. *Robust*
# accuracy counts an image only if it also survives [the strong attack](attack_strength.ipynb), which searches for
# many steps within ε, towards each wrong class in turn.

# %%
both = {"The annotator": annotation.model, "The robust model": trained.model}
test = x_test[:500], y_test[:500]
scores = pd.DataFrame(index=list(both), columns=["standard", "robust"])
for name, model in both.items():
    scores.loc[name, "standard"] = evaluate.accuracy(model, *test)
    scores.loc[name, "robust"] = evaluate.robust_accuracy(model, *test, eps=eps)
scores.map("{:.1%}".format).rename_axis(columns=f"{len(test[1])} test images")

# %% [markdown]
# ## See the adversarial images
#
# We take the first test images that both get right, and attack each network with twenty steps of projected gradient
# descent (PGD). The middle picture is the change, amplified. A cross marks a wrong answer.

# %%
right = [evaluate.predict(m, test[0]).argmax(1) == test[1] for m in both.values()]
chosen = (right[0].int() + right[1]).argsort(descending=True, stable=True)[:3]
images, truth = x_test[chosen] / 255, y_test[chosen]
cards = []
for name, model in both.items():
    attacked = attacks.pgd(model, images, truth, eps=eps, steps=20, seed=seed)
    cards.append(gallery.attack(name, model, images, attacked, truth, names))
gallery.sheet(*cards, caption=about)

# %% [markdown]
# ## From here
#
# The paper's thesis is that the annotator is the bottleneck: fewer wrong labels in the first stage give a more robust
# model in the second. [The ladder of labels](label_ladder.ipynb) tests that with longer runs and several seeds, and
# [the comparison of annotators](annotator_comparison.ipynb) asks whether deep co-training is the one to use. To do
# the same with a folder of pictures, see [your own images](manual/own-images.md).
#
# This runs the chapter again, here with longer schedules:
#
# ```bash
# rct run walkthrough -p cotraining_updates 2000 -p robust_updates 3000
# ```
