# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does hard mining fit faster?
#
# **The claim (the post).** A 1-Lipschitz MLP that always trains on its hardest examples certifies the whole
# training set at radius 1 after about 256 epochs, where uniform sampling needs about 4,096. The queue fits
# small radii first, while uniform sampling gives some examples a wide margin early and leaves others behind.
# On the test set, the queue does worse.
#
# Certified robust accuracy (CRA) at radius $r$ is the share of images whose true score leads by more than
# $\sqrt2\,r$; see [certificates](background.md#certificates). The queue orders examples by their last loss minus
# $\alpha$ times the epoch in which it was seen, so an easy example comes up again once it has waited long enough.

# %% tags=["remove-input"]
from rctlib.book import gallery

gallery.diagram("queue")

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
datasets = None  # cifar, svhn, or any that you have added
epochs = None  # the budgets to try
alpha = 0.1
images = None  # how many training images
width = None
depth = None

# %% tags=["grid", "hide-input"]
import math

from rctlib.book import fairness, plots
from rctlib.book.claims import higher, value
from rctlib.book.study import Study
from rctlib.book.tables import complete, select

import seaborn as sns

# With the settings that the claims name.
study = Study(
    "hard_mining", globals(), datasets=list[str], epochs=list[int], alpha=0.1, images=int, width=int, depth=int
)

# %% [markdown]
# ## The runs
#
# Each budget is a run of its own, with a complete schedule of that many epochs. The `gpu` profile has the post's
# size: 8 layers of 3,072 on 50,000 images. `laptop` has three smaller sizes, of which `rct plan` queues the larger two.
# Every budget uses the post's two learning rates, which it published for 64 epochs; none was tuned here.


# %% tags=["grid"]
def sizes(p):
    for dataset in datasets or ["cifar", *p.datasets()[2:]]:
        yield "", dict(dataset=dataset, images=images, width=width)
    if p.name == "laptop":
        yield "4,096 images", dict(dataset="cifar", images=4096, width=384)
        yield "8,192 images", dict(dataset="cifar", images=8192, width=512)


def grid(p):
    for name, size in sizes(p):
        for budget in epochs or p.mining_epochs:
            for seed in seeds or (p.seeds if budget <= 512 and not name else p.seeds[:1]):
                for sampling in ["priority", "uniform"] if epochs or budget <= 512 else ["uniform"]:
                    run = p.mining(sampling, budget, alpha=alpha, depth=depth, seed=seed, **size)
                    yield run, dict(dataset=size["dataset"], size=run.images, schedule=name, later=bool(name))


runs = study.runs(grid, "train_cra_1", "train_cra_36/255", "test_cra_1", "test_cra_36/255")
runs["left"] = ((1 - runs.train_cra_1) * runs["size"]).round()  # training images not certified at radius 1
shown = complete(runs, by=["dataset", "epochs", "method"])
shown = shown.assign(panel=shown.data + shown["size"].map(", {:,} images".format))
counts = shown.groupby("panel").epochs.transform("nunique")
swept = shown[counts >= min(2, counts.max())]  # one budget draws no line
shown[["scale", "method", "epochs", "seed", "size", "left"]].tail()

# %% [markdown]
# A sampler has *fitted* the training set at the first budget that certifies 99.9% of it, on average over the seeds.
# Budgets double, so a ratio of two such budgets is known only if the budget before each has been run too.


# %% tags=["grid"]
def fitted(rows, method, metric="train_cra_1", exactly=False):
    share = select(rows, method=method).groupby("epochs")[metric].mean().dropna()
    first = share.index[share >= 0.999].min()
    return math.nan if exactly and first / 2 not in share.index else first


# %% tags=["grid", "hide-input"]
for _, rows in runs.groupby(["dataset", "scale"]):  # columns that the claims read
    queue = fitted(rows, "priority", exactly=True)
    runs.loc[rows.index, "fit"] = rows.epochs == fitted(rows, "priority")
    runs.loc[rows.index, "small_fit"] = rows.epochs == fitted(rows, "priority", "train_cra_36/255")
    runs.loc[rows.index, "factor"] = rows.epochs.where(rows.epochs == fitted(rows, "uniform", exactly=True)) / queue
    lag = queue / fitted(rows, "priority", "train_cra_36/255", exactly=True)
    runs.loc[rows.index, "lag"] = rows.epochs.where(rows.epochs == queue) * 0 + lag

# %% [markdown]
# ## The figure
#
# How many training images are left uncertified at radius 1? The dotted line is 0.1% of them, and the arrow spans the
# budgets at which the two samplers first get below it, where both are known. A band runs from the lowest seed to the
# highest.

# %%
style = plots.lines(swept) | dict(height=3.2, col_wrap=min(2, swept.panel.nunique()))
figure = sns.relplot(plots.drawable(swept), x="epochs", y="left", col="panel", **style)
plots.ticks(figure.set(xscale="log", yscale="symlog", ylabel="images not certified at radius 1"), "epochs")
for panel, ax in figure.axes_dict.items():
    rows = select(swept, panel=panel)
    queue, uniform = (fitted(rows, method, exactly=True) for method in ("priority", "uniform"))
    line = rows["size"].max() / 1000
    ax.set_ylim(-0.3, 2000 * line)
    ax.axhline(line, color=plots.GREY, linestyle=":")
    if uniform > queue:
        ax.annotate("", (queue, line), (uniform, line), arrowprops=dict(arrowstyle="<->", color=plots.BLACK))
        ax.text((queue * uniform) ** 0.5, 1.25 * line, f"{uniform / queue:g} times", ha="center")
study.show(figure, swept, "Training images not certified at radius 1 against epochs, with and without the queue.")

# %% [markdown]
# The post's own plot is CRA at two radii. Here it is on the training and the test images, at the smallest
# and the largest size.

# %%
names = {f"{split}_cra_{r}": f"{split} images, radius {r}" for split in ("train", "test") for r in ("36/255", "1")}
size = swept.groupby("dataset")["size"].transform
ends = swept[(swept["size"] == size("min")) | (swept["size"] == size("max"))]
cra = ends.melt(["panel", "method", "epochs", "seed"], list(names), "measure", "CRA")
cra["panel"] += "\n" + cra.measure.map(names)
cra = cra.sort_values("measure", key=lambda measures: measures.map(list(names).index), kind="stable")
figure = sns.relplot(plots.drawable(cra), x="epochs", y="CRA", col="panel", col_wrap=2, height=2.3, **plots.lines(cra))
plots.percent(figure.set(xscale="log"), "CRA")
plots.ticks(figure, "epochs")
study.show(figure, ends, "Certified accuracy against epochs on training and test images, at two radii.", cra)

# %% [markdown]
# ## What does a short budget buy?
#
# Here is every radius, after the shortest budget at the largest size that has been run.

# %%
largest = shown[shown["size"] == shown.groupby("dataset")["size"].transform("max")]
brief = largest[largest.epochs == largest.epochs.min()]
brief.attrs = {}  # the caption does not count other budgets' missing runs
splits = {"train_cra": "training images", "test_cra": "test images"}
radii = study.curves(brief, "radius", *splits)
radii = radii.melt(["panel", "method", "epochs", "seed", "radius"], list(splits), "split", "CRA")
radii["panel"] += radii.epochs.map(", {:,} epochs\n".format) + radii.split.map(splits)
style = plots.lines(radii) | dict(markers=False, col_wrap=2, height=2.8)
figure = sns.relplot(plots.drawable(radii), x="radius", y="CRA", col="panel", **style)
plots.percent(figure, "CRA")
study.show(figure, brief, "Certified accuracy against the radius after a short budget, for each sampler.", radii)

# %% tags=["hide-input"]
full = select(runs, dataset="cifar", profile="gpu", epochs=32, seed=0)
queue, uniform = (select(full, method=method)[list(names)].mean() for method in ("priority", "uniform"))
study.finding(
    [*(queue > uniform)] == [True, False, False, False],
    f"**At the post's own size, one run of each sampler looks as the post describes.** The queue certifies "
    f"{queue['train_cra_36/255']:.1%} of the training images at 36/255 and {queue.train_cra_1:.1%} at radius 1, "
    f"and uniform sampling {uniform['train_cra_36/255']:.1%} and {uniform.train_cra_1:.1%}. On the test images the "
    f"queue is behind at both radii: {queue['test_cra_36/255']:.1%} against {uniform['test_cra_36/255']:.1%}, and "
    f"{queue.test_cra_1:.1%} against {uniform.test_cra_1:.1%}.",
)

# %% [markdown]
# ## Does the queue chase wrong labels?
#
# This question is in neither text. A wrongly labelled image is likely to have a high loss, so here the same MLP
# trains on the pre-determined annotator's pseudo-labels. Uniform sampling draws wrong labels exactly as often as
# they occur.


# %% tags=["grid"]
def on_pseudo_labels(p):
    dataset = (datasets or ["cifar"])[0]
    for seed in seeds or p.seeds[:1]:
        labels = p.annotator(dataset, "pre-determined", seed=seed)
        size = dict(dataset=dataset, images=min(images or p.mining_images, labels.pool), width=width, depth=depth)
        for budget in epochs or p.mining_epochs[:3]:
            for sampling in ("priority", "uniform"):
                yield p.mining(sampling, budget, labels=labels, alpha=alpha, seed=seed, **size)


noisy = study.runs(on_pseudo_labels, "wrong_draws")

# %%
draws = complete(noisy, profiles=1)
figure = sns.relplot(plots.drawable(draws), x="epochs", y="wrong_draws", col="data", height=2.4, **plots.lines(draws))
plots.percent(figure.set(xscale="log"), "wrong draws")
plots.ticks(figure, "epochs")
study.show(figure, draws, "The share of draws that have a wrong label against epochs, with and without the queue.")

# %% [markdown]
# ## The verdict

# %% tags=["claims"]
QUEUE, UNIFORM, runs = "priority", "uniform", select(runs, dataset="cifar")
queue_leads, uniform_leads = dict(method=(QUEUE, UNIFORM)), dict(method=(UNIFORM, QUEUE))
wide, small = dict(metric="train_cra_1", by_size=True), dict(metric="train_cra_36/255", by_size=True, figure=2)
text = "When the queue first certifies 99.9% of the training set at radius 1, uniform sampling certifies less"
verdicts = study.judge(higher("H8", "Post", text, runs, fit=True, **queue_leads, **wide))

# %% tags=["claims", "hide-input"]
for _, rows in select(swept, dataset="cifar", status="ok").groupby("scale", sort=False):
    size, words = rows["size"].max(), []
    for method in (QUEUE, UNIFORM):
        own = select(rows, method=method)
        budget = min(own.epochs.max(), fitted(rows, method))  # the longest, if it has not fitted
        counts = [f"{size - left:,.0f}" for left in select(own, epochs=budget).left]
        verb = "has fitted" if budget == fitted(rows, method) else "has not fitted"
        words.append(f"{plots.label(method)} {verb} them after {budget:,.0f} epochs ({' / '.join(counts)} certified)")
    budgets = ", ".join(f"{budget:,}" for budget in sorted(set(rows.epochs)))
    study.finding(True, f"**On {size:,} images**, of the budgets run ({budgets}), the {'; '.join(words)}.")

# %% [markdown]
# ### The other claims
#
# An epoch of the smallest size is 8 updates, where the post's is 196, so its 32 epochs have barely begun to learn.
# "Almost nothing" is taken as a tenth more time at most. The runs' own clocks are too rough to decide that;
# [the benchmark](manual/performance.md) times the queue by itself.

# %% tags=["claims", "hide-input"]
plain = runs.seconds.where(runs.method == UNIFORM).groupby([runs.scale, runs.epochs, runs.seed]).transform("max")
runs["time"] = runs.seconds / plain
timed = dict(needs=[fairness.own_clock])
early, late = select(runs, epochs=32), select(runs, epochs=256)
at_1, at_36 = wide | dict(figure=3), small | dict(figure=3)


def stated(id, text, rows, method, **options):
    return value(id, "Post", text, rows, method=method, full=["gpu", "paper"], **options)


def ratio(metric, least, most=math.inf):
    return dict(metric=metric, bounds=(least, most), unit="times")


claims = [
    stated("post-256", "The queue fits radius 1 in 256 epochs", late, QUEUE, bounds=(0.999, 1), **wide),
    higher("post-more", "Post", "After 256 epochs the queue leads at radius 1", late, **queue_leads, **wide),
    stated("post-16", "Uniform sampling needs 16 times the epochs", runs, UNIFORM, paper=16, **ratio("factor", 16)),
    stated("post-later", "The queue fits radius 1 later than 36/255", runs, QUEUE, **ratio("lag", 2)),
    higher("post-first", "Post", "The queue fits 36/255 first", runs, small_fit=True, **queue_leads, **small),
    higher("post-32-queue", "Post", "After 32 epochs the queue leads at 36/255", early, **queue_leads, **at_36),
    higher("post-32-uniform", "Post", "After 32 epochs uniform leads at radius 1", early, **uniform_leads, **at_1),
    stated("post-32-some", "After 32 epochs uniform has 1% at radius 1", early, UNIFORM, bounds=(0.01, 1), **at_1),
    stated("post-32-fifth", "After 32 epochs uniform has 80% at 36/255", early, UNIFORM, bounds=(0.78, 0.82), **at_36),
    stated("post-cost", "The queue costs almost nothing", late, QUEUE, **ratio("time", 0, 1.1), **timed),
]
for key, r in {"small": "36/255", "wide": "1"}.items():
    text = f"After 256 epochs uniform sampling has the higher test CRA at radius {r}"
    claims.append(
        higher(f"post-test-{key}", "Post", text, late, metric=f"test_cra_{r}", by_size=True, figure=2, **uniform_leads)
    )
text = "The queue draws wrong labels more often than they occur"
claims.append(higher("wrong-draws", "Ours", text, noisy, epochs=128, metric="wrong_draws", figure=4, **queue_leads))
verdicts = study.judge(*claims)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
