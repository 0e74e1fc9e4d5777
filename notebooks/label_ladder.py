# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do better labels buy robustness?
#
# **The claim (Figures 1 and 6).** The quality of the pool's labels is the bottleneck of adversarial training: raise it,
# and both standard and robust accuracy rise.
#
# That is a claim about labels, whoever made them. So this chapter trains one network on a ladder of labels, from
# uniform noise through several annotators to the truth, and changes nothing else. For a given seed the rungs share
# the split, the first weights and the order of the batches. The paper gives no schedule, so every rung takes the
# one that was tuned for [the speedrun](speedrun.ipynb). The losses are [Madry's and TRADES](background.md),
# at the paper's λ = 1.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's
dataset = "cifar"
network = "resnet10"
losses = ["madry", "trades"]
methods = None  # further annotators to put on the ladder, by name
eps = 0.031  # for training and for testing

# %% tags=["grid", "hide-input"]
from rctlib.book import fairness, plots
from rctlib.book.claims import higher
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select
from rctlib.catalogue import ANNOTATORS, PAPER_ANNOTATORS

import pandas as pd
import seaborn as sns

named = dict(dataset="cifar", network="resnet10", losses=["madry", "trades"], methods=list[str], eps=0.031)
study = Study("label_ladder", globals(), **named)  # with the settings that the claims name

# %% [markdown]
# ## The runs
#
# The paper's two methods are rungs: *robust self-training* (RST) takes the pre-determined annotator's labels, and
# *robust co-training* (RCT) deep co-training's, here after equal updates. The *crowd* rungs are
# people's labels, from CIFAR-10N {cite:p}`wei2022`, the *good annotator* is FixMatch on the speedrun's network, and
# the *oracle* has the truth. Each model is scored on clean test images
# (*standard*), under the paper's PGD-20 on all of them, and under [the strong attack](manual/evaluation.md), which
# crosses the whole ε-ball, on the first 1,000 or more. Rungs marked `later` are shown once they are stored, and
# `rct plan` queues them.

# %% tags=["grid"]
TRUE, GOOD, CROWD, NOISE = "oracle", "good annotator", "crowd, majority", "uniform noise"
LONG = ", 3× updates"


def rungs(p, seed):
    equal = p.source(dataset).cotraining_updates
    yield NOISE, dict(label_accuracy=0.73), False
    for name, annotator in {"RST": "pre-determined", "RCT": "deep-co-training"}.items():
        yield name, dict(labels=p.annotator(dataset, annotator, updates=equal, seed=seed)), False
        if p.name == "laptop":
            yield name + LONG, dict(labels=p.annotator(dataset, annotator, updates=3 * equal, seed=seed)), True
    yield GOOD, dict(labels=p.good_labels(dataset, seed=seed)), False
    for name in methods or p.annotators(dataset)[len(PAPER_ANNOTATORS) :]:  # those beyond the paper, and yours
        yield name, dict(labels=p.annotator(dataset, name, seed=seed)), not methods and name in ANNOTATORS
    for workers in ("worst", "one", "majority") if p.source(dataset).data == "cifar10" else ():
        yield f"crowd, {workers}", dict(labels=p.annotator(dataset, "crowd", workers=workers, seed=seed)), True
    yield TRUE, {}, False


def grid(p):
    for seed in seeds or p.seeds:
        for loss in losses:
            for name, labels, later in rungs(p, seed):
                model = p.tuned(dataset, loss, network, eps=eps, seed=seed, **labels)
                for run in (model, *(p.evaluation(model, attack, eps=eps) for attack in ("pgd-20", "strong"))):
                    yield run, dict(labels=name, model=model.id, schedule="tuned", later=later)


runs = study.runs(grid, "label_accuracy")
runs["label_accuracy"] = runs.groupby("model").label_accuracy.transform("max")  # an evaluation takes its model's
shown = complete(runs, by=["method", "labels", "test"])
shown = select(shown, profile=shown.profile.mode()[0])  # the profile that has the most of the ladder
shown[["method", "labels", "seed", "label_accuracy", "test", "accuracy"]].head()

# %% [markdown]
# ## The figure
#
# Each dot is a model. If only the share of right labels mattered, each panel's dots would lie on one curve.

# %%
shown["panel"] = shown.data + ", " + shown.method.map(plots.label) + "\n" + shown.test.map(plots.label)
style = plots.marks(shown, "labels") | dict(s=40, height=2.4)
figure = sns.relplot(plots.drawable(shown), x="label_accuracy", y="accuracy", col="panel", col_wrap=3, **style)
plots.percent(figure, "test accuracy")
plots.percent(figure, "right labels in the pool", axis="x")
study.show(figure, shown, "Standard and robust accuracy against the share of right labels, for each loss.")

# %% [markdown]
# The same runs, each rung minus RST. A dot lies on its [95% interval](protocol.md); the grey band is one point
# either way.

# %%
gaps = study.gaps(shown, "labels", against="RST", by=["data", "method", "test"])
gaps["panel"] = gaps.data + "\n" + gaps.test.map(plots.label)
figure = plots.intervals(gaps, y="labels", col="panel", hue="method", xlabel="minus RST, points")
study.show(figure, shown, "Each rung's standard and robust accuracy minus RST's, for each loss.", gaps)

# %% tags=["hide-input"]
for loss in losses:
    rungs_run = select(gaps, method=loss, labels=TRUE)
    gain = {test: mean(rungs_run, "estimate", test=test) for test in ("standard", "pgd-20", "strong")}
    study.finding(
        True,
        f"**{plots.label(loss)}: what a faultless annotator would change.** In place of RST's labels, which "
        f"are {mean(shown, 'label_accuracy', labels='RST'):.0%} right, the true ones give {gain['standard']:+.1f} "
        f"points of standard accuracy, {gain['pgd-20']:+.1f} under PGD-20 and {gain['strong']:+.1f} under the strong "
        "attack.",
    )

# %% tags=["claims", "hide-input"]
madry, trades = (select(runs, profile="laptop", method=loss) for loss in ("madry", "trades"))


def change(rows, labels):
    tests = [select(rows, test=test) for test in ("standard", "pgd-20", "strong")]
    return [100 * (mean(test, labels=labels) - mean(test, labels=TRUE)) for test in tests]


random, real = change(madry, NOISE), change(madry, "RST")
study.finding(
    random[0] < 2 * real[0] < 4 * min(0, *random[1:], *real[1:]),
    "**With Madry training, wrong labels cost standard accuracy much more than robustness.** Against the truth, "
    f"uniform noise gives {random[0]:+.1f} points on clean images, {random[1]:+.1f} under PGD-20 and {random[2]:+.1f} "
    f"under the strong attack. RST's slightly fewer mistakes give {real[0]:+.1f}, {real[1]:+.1f} and {real[2]:+.1f}. "
    "An annotator may err mostly on images that a small robust network would get wrong anyway. A larger network, or "
    "a longer schedule, could learn more of the wrong labels.",
)
clean, weak, strong = change(trades, NOISE)
study.finding(
    strong < weak < clean < 0,
    f"**With TRADES, uniform noise costs robustness most.** It gives {clean:+.1f} points on clean images, {weak:+.1f} "
    f"under PGD-20 and {strong:+.1f} under the strong attack. Noise flattens a network's predictions, which may shrink "
    "the divergence that TRADES penalises, as a smaller λ would. At λ = 1 it is the less robust loss even on true "
    f"labels: {mean(trades, labels=TRUE, test='strong'):.0%} under the strong attack, against Madry training's "
    f"{mean(madry, labels=TRUE, test='strong'):.0%}.",
)
real, crowded = change(trades, "RST"), change(trades, CROWD)
study.finding(
    all(rst < crowd < 0 for rst, crowd in zip(real, crowded, strict=True)),
    "**With TRADES, the means rise from RST's labels through the crowd's to the truth, in all three tests.** Against "
    f"the truth, RST's give {real[0]:+.1f}, {real[1]:+.1f} and {real[2]:+.1f} points, and the crowd's majority "
    f"{crowded[0]:+.1f}, {crowded[1]:+.1f} and {crowded[2]:+.1f}. Whether the first of those steps is more than chance "
    "is H3, below.",
)
study.finding(
    abs(left := change(madry, CROWD)[1]) < 0.5,
    "**The last tenth of the labels adds little to Madry training's robustness.** Under PGD-20 the crowd's majority, "
    f"which is {mean(madry, 'label_accuracy', labels=CROWD):.0%} right, is within {abs(left):.1f} points of the truth.",
)

# %% [markdown]
# ## On short schedules
#
# These runs have plain SGD and the profile's own schedule. They walk from CIFAR-10 to SVHN one change at a time, and
# measure what the true labels (the *oracle*) gain over RST. One step also has uniform noise in place of RST's
# mistakes, at the same accuracy, and RCT's labels. Here the strong attack has each model's own training radius.

# %% tags=["grid"]
STEPS = [  # data, loss, network, the schedule as a multiple of the profile's, and whether it gets all seeds
    ("cifar", "madry", "resnet10", 4, False),
    ("cifar", "madry", "resnet10", 1, True),
    ("cifar", "madry", "cnn13", 1, False),
    ("cifar", "trades", "cnn13", 1, False),
    ("svhn", "trades", "cnn13", 0.25, True),
    ("svhn", "trades", "cnn13", 1, True),
    ("svhn", "madry", "cnn13", 1, True),
]


def walk(p):
    for step, (source, loss, net, length, cheap) in enumerate(STEPS):
        if loss not in losses:
            continue
        for seed in p.seeds if cheap else p.seeds[:1]:
            sides = {TRUE: {}, "RST": dict(labels=p.annotator(source, "pre-determined", seed=seed))}
            if step == 1:
                sides["RCT"] = dict(labels=p.annotator(source, "deep-co-training", seed=seed))
            if (p.name, step) == ("laptop", 1):
                sides[NOISE] = dict(label_accuracy=0.75)
            for name, labels in sides.items():
                model = p.robust(source, loss, net, seed=seed, updates=round(length * p.robust_updates), **labels)
                setting = f"{plots.label(loss)}, {plots.label(net)}" + f", {length:g}× as long" * (length != 1)
                for run in (model, p.evaluation(model, "pgd-20"), p.evaluation(model, "strong", eps=model.eps)):
                    yield run, dict(step=step, setting=setting, labels=name)


short = study.runs(walk)

# %%
steps = complete(select(short, labels=[TRUE, "RST"]), by=["step"])
gaps = study.gaps(steps, "labels", against="RST", by=["data", "setting", "test"])
gaps["setting"] = gaps.data + "\n" + gaps.setting
figure = plots.intervals(gaps, y="setting", col="test", hue="scale", xlabel="oracle − RST, points")
study.show(figure, steps, "The oracle's lead over RST in standard and robust accuracy, in each setting.", gaps)

# %% [markdown]
# ## The verdict
#
# Robust accuracy is judged under PGD-20, with the strong attack beside it. H1 and H4 take the mean of the two losses,
# and each loss also has a row of its own. A claim about an annotator's labels is not contradicted on labels that
# differ by less than the paper's 7 points. For H1 to H3, the spread between seeds is pooled over their four rungs.
# A claim that goes on to six seeds has them on its own two rungs alone, so its spread is then not pooled. The first
# figure and the means above keep to the first three.
#
# The better labels of H2 and H3 are about 90% right. The crowd's majority has that share, and speaks until the good
# annotator has three seeds. People's mistakes may be of another kind than a network's, so the row names whose they are.

# %% tags=["claims"]
four = select(runs, labels=[NOISE, "RST", GOOD, TRUE])
crowd = select(runs, profile="laptop", labels=[NOISE, "RST", CROWD, TRUE]).replace(CROWD, GOOD)
crowd["scale"] += ", crowd labels"
fewer = dict(labels=(TRUE, NOISE), pooled=True)
better = dict(runs=pd.concat([crowd, four]), labels=(GOOD, "RST"), pooled=True, needs=[fairness.label_gap], figure=2)
ROBUST = [
    ("H1", "Fig. 1", "Fewer wrong labels give higher robust accuracy", fewer | dict(runs=four)),
    ("H2", "Fig. 6", "With Madry training, better labels give higher robust accuracy", better | dict(method="madry")),
    ("H3", "Fig. 6", "With TRADES, better labels give higher robust accuracy", better | dict(method="trades")),
]
long = runs.labels.str.endswith(LONG)  # the longer annotators make a scale of their own
pairs = runs.assign(labels=runs.labels.str.removesuffix(LONG), scale=runs.scale.mask(long, runs.scale + LONG))
first = select(short, step=1)  # the smallest scale, which speaks for H4 only until a fairer one is stored
both = pd.concat([first.assign(scale=first.scale + ", Madry alone"), pairs], ignore_index=True)
rct = dict(labels=("RCT", "RST"), test="standard", needs=[fairness.updates, fairness.label_gap], figure=2)
verdicts = study.judge(
    *(higher(key, source, text, test="pgd-20", **options) for key, source, text, options in ROBUST),
    higher("H4", "Fig. 6", "RCT beats RST in standard accuracy", both, **rct),
)

# %% [markdown]
# ### The other claims

# %% tags=["claims", "hide-input"]
claims = []
for key, _, text, options in ROBUST:
    claims.append(higher(f"{key.lower()}-strong", "Ours", f"{text} (strong attack)", test="strong", **options))
for loss in ("madry", "trades"):
    text = f"{plots.label(loss)}: fewer wrong labels give higher robust accuracy"
    claims.append(higher(f"h1-{loss}", "Fig. 1", text, four, method=loss, test="pgd-20", **fewer))
    text = f"{plots.label(loss)}: RCT beats RST in standard accuracy"
    claims.append(higher(f"h4-{loss}", "Fig. 6", text, pairs, method=loss, **rct))

for step, rows in select(short, test="pgd-20").groupby("step"):
    text = f"{rows.data.iloc[0]}, {rows.setting.iloc[0]}: the oracle beats RST (PGD-20)"
    if step == 1:  # the ladder has the same setting
        rows = pd.concat([rows, select(four, method="madry", test="pgd-20")])
    claims.append(higher(f"oracle-{step}", "Ours", text, rows, labels=(TRUE, "RST"), figure=3))
for test in ("standard", "pgd-20", "strong"):
    text = f"An annotator's mistakes cost less than as many random ones ({plots.label(test)})"
    claims.append(higher(f"noise-{test}", "Ours", text, short, step=1, test=test, labels=("RST", NOISE), figure=3))
verdicts |= study.judge(*claims)

for key in ("H1", "H2", "H3"):
    paper, strong = verdicts[key], verdicts[f"{key.lower()}-strong"]
    if paper["seeds"] and strong["seeds"]:
        text = f"**Under the strong attack, {key} is {strong['verdict']}**, at {strong['measured']}."
        study.finding(True, f"{text} Under PGD-20 it is {paper['verdict']}, at {paper['measured']}.")

clean, attacked = verdicts["noise-standard"], verdicts["noise-pgd-20"]
study.finding(
    clean["verdict"] == "reproduced",
    "**An annotator's mistakes cost less standard accuracy than as many random ones.** With Madry training on the "
    f"short schedule, RST's labels lead uniform noise by {clean['measured']}. Under PGD-20 the lead is "
    f"{attacked['verdict']}, at {attacked['measured']}.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
