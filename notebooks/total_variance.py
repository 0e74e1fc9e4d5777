# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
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
# and 1 for disjoint ones. An epoch is one pass over the pool.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
datasets = ["cifar", "svhn"]
network = None
pool = None  # for every data set but SVHN
updates = None
methods = ["vanilla-co-training", "deep-co-training"]
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled

# %% tags=["grid", "hide-input"]
from dataclasses import replace

from rctlib.annotators import DeepCoTraining, VanillaCoTraining
from rctlib.book import fairness, plots
from rctlib.book.claims import higher, value
from rctlib.book.parameters import for_ours
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select

import seaborn as sns

VANILLA, DEEP = VanillaCoTraining.name, DeepCoTraining.name
study = Study(  # with the settings that the claims name
    "total_variance",
    globals(),
    **dict(datasets=["cifar", "svhn"], network=str, pool=int, updates=int, methods=[VANILLA, DEEP]),
    **dict(cotrain_eps=0.02, lambda1=10, lambda2=0.5, lambda3=0.5),
)
best = fairness.best_reading(study.store) or "ours"


def schedules(p, dataset):
    """Each schedule's name and its settings."""
    yield "", dict(updates=updates)
    if (p.name, dataset) == ("laptop", "svhn"):
        yield "206 epochs", dict(updates=15_000)
    if full := {("laptop", "svhn"): 43_750, ("gpu", "cifar"): p.full_cotraining_updates}.get((p.name, dataset)):
        yield "600 epochs", dict(updates=full)
        if best != "ours":
            yield f"600 epochs with {best}", dict(updates=full, **fairness.READINGS[best])


# %% [markdown]
# ## The runs
#
# Both methods run on the profile's schedule and on longer ones. Runs marked `later` take hours: this notebook shows
# them once they are stored, and `rct plan` queues them. If [another reading of the paper](#other-readings) does
# better than ours, the longest schedule is repeated with it.

# %% tags=["grid"]
settings = dict(cotrain_eps=cotrain_eps, lambda1=lambda1, lambda2=lambda2, lambda3=lambda3)


def grid(p):
    for dataset in datasets:
        for schedule, length in schedules(p, dataset):
            for seed in seeds or (p.seeds[:1] if schedule == "206 epochs" else p.seeds):
                for method in methods:
                    size = None if dataset == "svhn" else pool
                    chosen = for_ours(method, settings) | length
                    run = p.annotator(dataset, method, network=network, pool=size, seed=seed, **chosen)
                    place = dict(dataset=dataset, schedule=schedule, later=bool(schedule))
                    yield run, place | dict(epochs_per_update=run.batch_pool / run.pool)


runs = study.runs(grid)

# %%
curves = study.curves(complete(runs, by=["dataset"]), "update", "total_variation")
curves = curves.assign(epoch=curves["update"] * curves.epochs_per_update, panel=curves.data + "\n" + curves.scale)
curves[["data", "scale", "method", "seed", "epoch", "total_variation"]].head()

# %% [markdown]
# ## The figure
#
# A line is the mean over seeds, and its band runs from the lowest seed to the highest. Each run decays its
# learning rate over its own schedule, so a short run is not the beginning of a long one.

# %%
style = plots.lines(curves) | dict(markers=False, height=2.3)
figure = sns.relplot(plots.drawable(curves), x="epoch", y="total_variation", col="panel", col_wrap=2, **style)
plots.percent(figure.set(ylim=(0, None)), "total variation")
study.show(figure, curves, "Total variation between the two networks against epoch, for vanilla and deep co-training.")

# %% [markdown]
# ## What the adversarial term does
#
# Deep co-training is vanilla co-training plus one term, on the peer's adversarial images. The paper says that
# raising its weights λ₂ and λ₃, or its radius ε, pushes the networks further apart (Section 3.2). It writes the term as
# a Jensen–Shannon divergence (JS), where {cite:t}`qiao2018` use cross-entropy, which pulls several times as
# hard. Here is each variant minus vanilla co-training. A dot lies on its [95% interval](protocol.md), or is hollow if
# it has too few seeds for one; the grey band is one point either way.

# %% tags=["grid"]
VARIANTS = {
    "vanilla": VanillaCoTraining(),
    "deep": DeepCoTraining(),
    "cross-entropy": DeepCoTraining(difference="cross-entropy"),
    "λ₂ = λ₃ = 0.1": DeepCoTraining(lambda2=0.1, lambda3=0.1),
    "λ₂ = λ₃ = 2.5": DeepCoTraining(lambda2=2.5, lambda3=2.5),
    "ε = 0.005": DeepCoTraining(cotrain_eps=0.005),
    "ε = 0.08": DeepCoTraining(cotrain_eps=0.08),
}


def variants(p):
    for name, method in VARIANTS.items():
        for seed in p.seeds[:1] if "=" in name else p.seeds:
            yield p.annotator("svhn", method, seed=seed), dict(variant=name)


terms = study.runs(variants)

# %%
shown = complete(terms)
gaps = study.gaps(shown, "variant", against="vanilla", by=["data"], metrics=["total_variation", "accuracy"])
gaps["panel"] = gaps.data + "\n" + gaps.metric.map({"total_variation": "total variation", "accuracy": "right labels"})
figure = plots.intervals(gaps, y="variant", col="panel", hue="scale", xlabel="minus vanilla, points")
study.show(figure, shown, "Variants of deep co-training minus vanilla, in total variation and label accuracy.", gaps)

# %% [markdown]
# ### Other readings
#
# Three of [our readings of the paper](errata.md) may weaken the term: JS for cross-entropy, means over a batch for
# sums (which weigh the pool's terms 11.5 times more), and whether the networks have dropout. No claim for deep
# co-training is called contradicted until each has been tried on validation images, and the claim has failed under
# the best. These runs also count how often an image made against one network fools its peer, which is what the term
# is meant to lower.


# %% tags=["grid"]
def readings(p):
    for name, run in fairness.readings() if p.name == "laptop" else ():
        yield run, dict(reading=name, later=True)
        if name == "ours":
            yield replace(run, method=VanillaCoTraining()), dict(reading="no term (vanilla)", later=True)


MEASURES = {"fooled": "peer fooled", "total_variation": "total variation", "test_accuracy": "validation accuracy"}
tried = study.runs(readings, "reading", *MEASURES)

# %%
shown = complete(tried, by=["reading"])
gaps = study.gaps(shown, "reading", against="ours", by=["data"], metrics=list(MEASURES))
gaps["panel"] = gaps.data + "\n" + gaps.metric.map(MEASURES)
figure = plots.intervals(gaps, y="reading", col="panel", hue="scale", xlabel="minus our reading, points")
study.show(figure, shown, "Other readings of deep co-training minus ours, in three measures.", gaps)

# %% tags=["claims", "hide-input"]
scores = ", ".join(f"{name} {mean(tried, 'test_accuracy', reading=name):.1%}" for name in fairness.READINGS)
done = fairness.best_reading(study.store)
study.finding(
    True,
    f"Validation accuracy on the SVHN sample (`laptop`, three seeds): {scores}. The best reading is **{best}**."
    if done
    else "**The readings have not all been run on validation images**, so no such claim can be contradicted yet.",
)

# %% [markdown]
# ## The verdict
#
# H7 is judged on the largest data on which all 600 epochs have been run.

# %% tags=["claims"]
tv = dict(metric="total_variation")
apart = dict(method=(DEEP, VANILLA), **tv)
largest = runs[(runs.dataset == "svhn") == (runs.profile == "laptop")]
text = "After 600 epochs, deep co-training's total variation is above vanilla's"
needs = [fairness.epochs(600), fairness.reading]
verdicts = study.judge(higher("H7", "Fig. 4", text, largest, needs=needs, by_size=True, **apart))

# %% tags=["claims", "hide-input"]
short = select(runs, dataset="svhn", scale="laptop", seed=0)
first = select(runs, schedule="206 epochs", seed=0)
lead = [100 * (mean(rows, method=DEEP) - mean(rows, method=VANILLA)) for rows in (short, first)]
ends = [mean(first, "total_variation", method=method) for method in (DEEP, VANILLA)]
study.finding(
    lead[1] < lead[0] and ends[1] > 0.01,
    f"On the SVHN sample, with one seed, deep co-training's labels lead vanilla's by {lead[0]:.1f} points after 34 "
    f"epochs and by {lead[1]:.1f} after 206. Its total variation is then {ends[0]:.1%} and vanilla's {ends[1]:.1%}, "
    "which is not yet near zero. The paper puts that after 300 epochs or more.",
)

# %% [markdown]
# ### The other claims
#
# "Near zero" is taken as under 1%.

# %% tags=["claims", "hide-input"]
claims = []
for dataset, name in {"cifar": "CIFAR-10", "svhn": "SVHN"}.items():
    rows = select(runs, dataset=dataset)
    text = f"{name}: deep's total variation ends above vanilla's"
    claims.append(higher(f"4-{dataset}-apart", "Fig. 4", text, rows, needs=[fairness.reading], **apart))
    text = f"{name}: vanilla's total variation ends near zero"
    claims.append(value(f"4-{dataset}-zero", "Fig. 4", text, rows, method=VANILLA, bounds=(0, 0.01), **tv))
for key, name, sides in [
    ("weight", "λ₂ and λ₃", ("λ₂ = λ₃ = 2.5", "λ₂ = λ₃ = 0.1")),
    ("radius", "ε", ("ε = 0.08", "ε = 0.005")),
]:
    text = f"SVHN sample: raising {name} raises the total variation"
    claims.append(
        higher(f"3.2-{key}", "Sec. 3.2", text, terms, variant=sides, figure=2, needs=[fairness.reading], **tv)
    )
for key, text, sides in [
    ("js", "with JS, deep co-training labels better than vanilla", ("deep", "vanilla")),
    ("cross-entropy", "with cross-entropy, it labels better than vanilla", ("cross-entropy", "vanilla")),
    ("forms", "cross-entropy labels better than JS", ("cross-entropy", "deep")),
]:
    claims.append(higher(f"term-{key}", "Ours", f"SVHN sample: {text}", terms, variant=sides, figure=2))
long, name = select(runs, schedule="206 epochs"), "SVHN sample, 206 epochs"
claims += [
    higher("206-labels", "Ours", f"{name}: deep labels better than vanilla", long, method=(DEEP, VANILLA)),
    higher("206-apart", "Ours", f"{name}: deep's total variation ends above vanilla's", long, **apart),
    value("206-zero", "Ours", f"{name}: vanilla's ends near zero", long, method=VANILLA, bounds=(0, 0.01), **tv),
]
verdicts = study.judge(*claims)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
