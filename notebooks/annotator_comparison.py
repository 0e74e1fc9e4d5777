# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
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
# An [annotator](annotators.md) learns from a few labelled images and labels the rest, the *pool*. Here each is a CNN13,
# or a pair of them, with the same labelled images, augmentation and optimiser. The pool's true labels only score it.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
datasets = None  # cifar, svhn, or any that you have added
methods = None  # annotators, by name
network = None
pools = None  # for every data set but SVHN
svhn_pools = None
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled
difference = "js"  # or cross-entropy, as in Qiao et al.

# %% tags=["grid", "hide-input"]
from itertools import product

from rctlib.book import fairness, plots
from rctlib.book.claims import higher, level, value
from rctlib.book.parameters import for_ours
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select
from rctlib.catalogue import PAPER_ANNOTATORS

import seaborn as sns

PLAIN, SELF, VANILLA, DEEP = PAPER_ANNOTATORS
study = Study(  # with the settings that the claims name
    "annotator_comparison",
    globals(),
    **dict(datasets=list[str], methods=list[str], network=str, pools=list[int], svhn_pools=list[int]),
    **dict(cotrain_eps=0.02, lambda1=10, lambda2=0.5, lambda3=0.5, difference="js"),
)
best = fairness.best_reading(study.store) or "ours"  # of the readings of deep co-training, on validation images


def sizes(p, dataset):
    return sorted((svhn_pools if dataset == "svhn" else pools) or p.source(dataset).pools)


def schedules(p, dataset):
    """Each schedule's name, its settings and its pools."""
    own, equal = sizes(p, dataset), p.source(dataset).cotraining_updates
    yield "", {}, own
    if dataset not in ("cifar", "svhn"):
        return
    yield "equal updates", dict(updates=equal), own if p.name == "paper" else own[-1:]
    if p.name == "laptop":
        more = sorted({4000, 30000, *own}) if dataset == "cifar" else own
        yield "3× equal updates", dict(updates=3 * equal), more
        if best != "ours":
            yield f"3× equal updates with {best}", dict(updates=3 * equal, **fairness.READINGS[best]), more


# %% [markdown]
# ## The runs
#
# A profile gives each annotator a schedule of its own, but a fair comparison needs equal updates. So the paper's four
# also run for as long as co-training does, and on `laptop` for three times that. Those runs are marked `later`: this
# notebook shows them once they are stored, and `rct plan` queues them.

# %% tags=["grid"]
settings = dict(cotrain_eps=cotrain_eps, lambda1=lambda1, lambda2=lambda2, lambda3=lambda3, difference=difference)


def grid(p):
    for dataset in datasets or p.datasets():
        for schedule, length, options in schedules(p, dataset):
            for method, pool in product(PAPER_ANNOTATORS if schedule else methods or p.annotators(dataset), options):
                size = {options[0]: "smallest", options[-1]: "largest"}.get(pool, "between")
                if size != "largest" and not methods and method not in PAPER_ANNOTATORS:
                    continue
                for seed in seeds or (p.seeds if size == "largest" else p.seeds[:1]):
                    chosen = for_ours(method, settings) | length
                    run = p.annotator(dataset, method, network=network, pool=pool, seed=seed, **chosen)
                    yield run, dict(dataset=dataset, size=size, schedule=schedule, later=bool(schedule))


runs = study.runs(grid, "test_accuracy")
largest = complete(select(runs, size="largest"), by=["dataset", "method"])
largest[["data", "scale", "method", "pool", "seed", "accuracy"]].head()

# %% [markdown]
# ## The figure
#
# Every annotator on the largest pool, with a dot for each seed. Those marked \* are not in the paper, and † starts
# from a model that was pretrained on other images. The dotted lines are the paper's values for its first and last
# annotator; for digits they are on the full SVHN, with which our sample of it is not comparable.

# %%
STATED = {"cifar": {PLAIN: 0.73, DEEP: 0.90}, "svhn": {PLAIN: 0.82, DEEP: 0.92}}
style = plots.dots(largest, "scale") | dict(dodge=True, height=3.2)
figure = sns.catplot(largest, x="accuracy", y="method", col="data", col_wrap=2, **style)
plots.percent(figure.set(ylabel=""), "pseudo-label accuracy", axis="x")
for data, ax in figure.axes_dict.items():
    for stated in STATED.get(select(largest, data=data).dataset.iloc[0], {}).values():
        ax.axvline(stated, color=plots.GREY, linestyle=":")
study.show(figure, largest, "Pseudo-label accuracy on the largest pool, for each annotator, scale and seed.")

# %% [markdown]
# The paper's annotators and any of yours, each minus the pre-determined one. A dot lies on its [95%
# interval](protocol.md), or is hollow if it has too few seeds for one; the grey band is one point either way.

# %%
rivals = runs[(runs["size"] == "largest") & ~runs.method.isin([] if methods else ["fixmatch", "pretrained"])]
gaps = study.gaps(rivals, "method", against=PLAIN, by=["data"], pooled=True)
figure = plots.intervals(gaps, y="method", col="data", hue="scale", xlabel="minus pre-determined, points")
study.show(figure, largest, "Each annotator's pseudo-label accuracy minus the pre-determined annotator's.", gaps)

# %% [markdown]
# Against the size of the pool, this is Figure 3; its orange and blue lines alone are Figure 5. A curve
# takes the same seeds at every pool, so that a difference between seeds cannot pass for a slope.

# %%
sweep = select(runs, seed=seeds or [0], method=methods or list(PAPER_ANNOTATORS))
sweep = complete(sweep[sweep.schedule != "equal updates"], by=["dataset"])
sweep["panel"] = sweep.data + "\n" + sweep.scale
style = plots.lines(sweep) | dict(height=2.7)
figure = sns.relplot(plots.drawable(sweep), x="pool", y="accuracy", col="panel", col_wrap=2, **style)
plots.percent(figure, "pseudo-label accuracy")
plots.ticks(figure, "pool size")
study.show(figure, sweep, "Pseudo-label accuracy against pool size, one line for each annotator.")

# %% [markdown]
# ## More data, or more training?
#
# We give every pool the same number of *updates*, and the paper gives each 600 *epochs*. In the code that it builds on
# {cite:p}`qiao2018` an epoch is a pass over the pool, so its largest pool would get over eleven times the updates of
# its smallest. Here deep co-training runs on the smallest pool both ways, and is scored on the test set, whose images
# do not change with the pool.


# %% tags=["grid"]
def both_ways(p):
    for dataset in datasets or p.datasets():
        options, equal = sizes(p, dataset), p.source(dataset).cotraining_updates
        for size, pool in {"smallest": options[0], "largest": options[-1]}.items():
            updates = {"same updates": equal, "same epochs": max(1, round(equal * pool / options[-1]))}
            for way, seed in product(updates, seeds or p.seeds[:1]):
                chosen = settings | dict(network=network, pool=pool, updates=updates[way], seed=seed)
                yield p.annotator(dataset, DEEP, **chosen), dict(dataset=dataset, way=way, size=size)


ways = study.runs(both_ways, "test_accuracy")

# %%
shown = complete(ways, by=["dataset"], profiles=1)
style = plots.lines(shown, "way") | dict(height=2.3)
figure = sns.relplot(plots.drawable(shown), x="pool", y="test_accuracy", col="data", **style)
plots.percent(figure, "test accuracy")
plots.ticks(figure, "pool size")
study.show(figure, shown, "Deep co-training's test accuracy against pool size, at equal updates and at equal epochs.")

# %% [markdown]
# ## The verdict
#
# An annotator is given no win over a rival that had fewer updates, and deep co-training no loss until
# [every reading of it](total_variance.ipynb) has been tried. The spread between seeds is pooled over the paper's four
# annotators.

# %% tags=["claims"]
top = select(runs, dataset="cifar", size="largest", method=list(PAPER_ANNOTATORS))
for_deep = dict(needs=[fairness.updates, fairness.reading], pooled=True, figure=2)
text = "Deep co-training labels CIFAR-10 better than {}".format
verdicts = study.judge(
    higher("H5", "Fig. 5", text("pre-determined"), top, method=(DEEP, PLAIN), paper=90 - 73, **for_deep),
    higher("H6", "Fig. 3", text("vanilla co-training"), top, method=(DEEP, VANILLA), **for_deep),
)


# %% tags=["claims", "hide-input"]
def three_times(p):  # each of two rivals on three times its own schedule
    for method in (SELF, VANILLA) if p.name == "laptop" else ():
        yield p.annotator("cifar", method, updates=3 * p.annotator("cifar", method).updates), dict(later=True)


longer, cifar = study.runs(three_times), select(runs, dataset="cifar")
wide = {m: mean(cifar, scale="gpu", size="largest", seed=0, method=m) for m in (PLAIN, VANILLA, DEEP, "fixmatch")}
study.finding(
    wide[PLAIN] > 0.75,
    "**Our baseline is stronger than the paper's.** At full width (`gpu`, one seed), with the same augmentation and "
    f"optimiser as its rivals, the pre-determined annotator labels {wide[PLAIN]:.1%} of CIFAR-10's pool right, where "
    "the paper has 73%.",
)
study.finding(
    wide[DEEP] < 0.9 < wide["fixmatch"],
    f"**The paper's network can label 90% right.** FixMatch reaches {wide['fixmatch']:.1%} with it. After a third of "
    f"those updates, which is 50 of the paper's 600 epochs, deep co-training labels {wide[DEEP]:.1%} right and "
    f"vanilla {wide[VANILLA]:.1%} (`gpu`, one seed).",
)
both = [select(cifar, scale=scale, size="largest") for scale in ("laptop", "laptop, equal updates")]
ahead = [100 * (mean(rows, method=DEEP) - mean(rows, method=PLAIN)) for rows in both]
study.finding(
    ahead[0] > 1 > ahead[1],
    f"**Deep co-training's lead may be its longer schedule's.** It is {ahead[0]:.1f} points above a pre-determined "
    f"annotator that has half its updates, and the gap is {ahead[1]:+.1f} when they have the same number (CIFAR-10, "
    "`laptop`, three seeds). Both are far shorter than the paper's 600 epochs.",
)
own = select(cifar, scale="laptop", size="largest", seed=0)
lead = [100 * (mean(rows, method=VANILLA) - mean(rows, method=SELF)) for rows in (own, longer)]
study.finding(
    lead[0] < 0 < lead[1],
    f"**The schedule may reorder the annotators.** On `laptop`'s own schedules vanilla co-training is {-lead[0]:.1f} "
    f"points behind self-training, and with both three times as long it is {lead[1]:.1f} ahead (CIFAR-10, one seed).",
)
rows = select(ways, dataset="cifar", scale="laptop", seed=0)
climb = [
    100 * (mean(rows, "test_accuracy", way=way, size="largest") - mean(rows, "test_accuracy", way=way, size="smallest"))
    for way in ("same epochs", "same updates")
]
study.finding(
    climb[0] > 5 * abs(climb[1]),
    "**A curve at equal epochs cannot tell more data from more training.** From the smallest pool to the largest, "
    f"deep co-training gains {climb[0]:.1f} points at equal epochs and {climb[1]:.1f} at equal updates (CIFAR-10, "
    "`laptop`, one seed). Our short runs are far less trained than the paper's, so its curve may still be real.",
)

# %% [markdown]
# ### The other claims
#
# "About" means within two points.

# %% tags=["claims", "hide-input"]
fair = dict(needs=[fairness.updates], pooled=True, figure=2)
claims = []
for dataset, name in {"cifar": "CIFAR-10", "svhn": "SVHN"}.items():
    rows = select(runs, dataset=dataset, method=list(PAPER_ANNOTATORS))
    top, (baseline, reached) = select(rows, size="largest"), {"cifar": (73, 90), "svhn": (82, 92)}[dataset]
    orderings = [("3-vanilla", "Fig. 3", VANILLA, SELF, fair), ("3-self", "Fig. 3", SELF, PLAIN, fair)]
    if dataset == "svhn":
        orderings.append(("h5", "Fig. 5", DEEP, PLAIN, for_deep | dict(paper=reached - baseline)))
        orderings.append(("h6", "Fig. 3", DEEP, VANILLA, for_deep))
    for key, source, a, b, options in orderings:
        text = f"{plots.label(a).capitalize()} labels {name} better than {plots.label(b)}"
        claims.append(higher(key + "-svhn" * (dataset == "svhn"), source, text, top, method=(a, b), **options))
    growth = dict(size=("largest", "smallest"), figure=3)
    text = f"{name}: deep co-training gains from a larger pool"
    claims.append(higher(f"5-{dataset}-grows", "Fig. 5", text, rows, method=DEEP, needs=[fairness.reading], **growth))
    text = f"{name}: pre-determined does not improve with the pool (test images)"
    claims.append(level(f"5-{dataset}-flat", "Fig. 5", text, rows, method=PLAIN, metric="test_accuracy", **growth))
    text, about = f"{name}: pre-determined labels about {baseline}%", (baseline / 100 - 0.02, baseline / 100 + 0.02)
    claims.append(value(f"5-{dataset}-baseline", "Fig. 5", text, top, method=PLAIN, bounds=about, paper=baseline))
    text, least = f"{name}: deep co-training reaches {reached}%", (reached / 100, 1)
    claims.append(value(f"5-{dataset}-reaches", "Fig. 5", text, top, method=DEEP, bounds=least, paper=reached))
    for way in ("updates", "epochs"):
        text = f"{name}, same {way}: a larger pool raises deep co-training's test accuracy"
        where = dict(dataset=dataset, way=f"same {way}", metric="test_accuracy", figure=4)
        claims.append(higher(f"pool-{dataset}-{way}", "Ours", text, ways, **growth | where))
fair = dict(needs=[fairness.updates], figure=3)
text = "CIFAR-10: deep co-training labels about 80% of the smallest pool"
claims.append(value("5-smallest", "Fig. 5", text, cifar, method=DEEP, size="smallest", bounds=(0.78, 0.82), paper=80))
for pool in (20_000, 30_000):
    text = f"CIFAR-10, pool of {pool:,}: vanilla co-training is level with self-training"
    claims.append(level(f"3-level-{pool // 1000}k", "Fig. 3", text, cifar, pool=pool, method=(VANILLA, SELF), **fair))
text = "CIFAR-10, each on three times its own schedule: vanilla co-training labels better than self-training"
claims.append(higher("3-longer", "Ours", text, longer, method=(VANILLA, SELF), needs=[fairness.updates]))
verdicts = study.judge(*claims)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
