# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own photographs
#
# A folder of images, a few of them labelled, becomes a robust model in four steps: label the rest, check the doubtful
# labels, train, and use the model. Set `folder` to [your own](manual/own-images.md#what-a-folder-may-hold).
#
# Without one, this chapter takes phone photographs of clothes by
# [Alexey Grigorev and contributors](https://github.com/alexeygrigorev/clothing-dataset-small) (CC0): 20 labelled
# images of each of ten classes, a pool of 2,868, and 372 to test on. If you lack them, the second cell says how to
# fetch them.

# %% tags=["parameters"]
folder = None  # holds labeled/CLASS/…, unlabeled/… and, if you have one, test/CLASS/…
out = None  # for labels.csv and the model; None is own_images/ in your store
profile = "laptop"  # smoke tries the code on tiny built-in images
eps = "8/255"  # how far an attacker may move each pixel
updates = 1000  # a short run; None chooses the length for your data and machine
seed = 0

# %%
from rctlib import own
from rctlib.book import figures, plots
from rctlib.own.review import Review
from rctlib.support import files

from pathlib import Path

import pandas as pd
import seaborn as sns
from IPython.display import display

out = Path(out or files.runs_folder() / "own_images" / (Path(folder).resolve().name if folder else profile))
folder = Path(folder or own.practice(out / "photos", profile))
annotator, updates = ("fixmatch", 20) if profile == "smoke" else (None, updates)

# %% [markdown]
# ## Label the pool
#
# With the `pretrained` extra, the annotator is a probe on the features of DINOv2, which **uses outside data**. It
# estimates its own accuracy from your labels alone. An existing `labels.csv` may hold your corrections, so it is kept.

# %%
labelling = own.label(folder, annotator=annotator, profile=profile, seed=seed)
if not (labels := out / "labels.csv").exists():
    labelling.write(labels)
display(labelling)

# %% [markdown]
# A confidence is [calibrated](manual/labels.md#confidence): of the images at 0.9, about nine in ten are labelled
# rightly. So the figure shows where the wrong labels are likely to be.

# %%
pool = pd.DataFrame({"label": [labelling.classes[k] for k in labelling.labels], "confidence": labelling.confidence})
pool = pool[~labelling.foreign.numpy()]
figure = sns.catplot(pool, x="confidence", y="label", kind="box", color=plots.SKY, fliersize=1, height=3, aspect=1.6)
caption = (
    f"The annotator's confidence in each label that it gave. {len(pool):,} images, {profile} profile, seed {seed}."
)
figures.show(figure, "The spread of confidence for each class.", caption, "own_images", 1, pool.round(2))

# %% [markdown]
# ## Check the doubtful labels
#
# The least certain come first. Each choice in a menu is saved at once in `labels.csv`, and *(leave out)* keeps an
# image from training. Stop whenever you like: the next time, the pages that you have checked come last.

# %%
Review(folder, labels)

# %% [markdown]
# A correction mends one label. To teach the annotator, move images into their classes' folders, delete `labels.csv`
# and label again. [These teach it the most](manual/labels.md#what-to-label-next):

# %%
[labelling.names[i] for i in labelling.ask[:5]]

# %% [markdown]
# ## Train
#
# The model learns from your labels and from `labels.csv` as it now stands, and is judged on images that it never saw.
# Running this cell again replaces it. The run here is short, and nothing was corrected;
# [the manual](manual/own-images.md#what-to-expect) has the results of the default length.

# %%
model = out / "model"
own.train(folder, pool_labels=labels, out=model, eps=eps, updates=updates, profile=profile, seed=seed, force=True)

# %% [markdown]
# ## Use the model
#
# `own.predict` takes files, folders or images, and prepares them exactly as training did.

# %%
own.predict(model, folder / "unlabeled").head()

# %% [markdown]
# `own.load(model)` is a plain PyTorch module, and `own.export(model, "model.onnx")` writes it for ONNX Runtime.
# [The manual](manual/own-images.md) does the same steps from the command line.
