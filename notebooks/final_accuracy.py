# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does robust co-training beat robust self-training?
#
# **The claim (Figure 6).** Robust co-training (RCT) beats robust self-training (RST) in standard and in
# robust accuracy, across data sets, networks and both kinds of adversarial training.
#
# The three methods differ only in who labels the *pool* of unlabelled images: the pre-determined annotator for RST,
# deep co-training for RCT, and the truth for the *oracle*, which shows what a faultless annotator would gain. For a
# given seed they share the split, the first weights and the order of the batches.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
columns = [1, 2, 3, 4]  # of the paper's figure
dataset = None  # in place of the columns' own, as are the next two
loss = None
network = None
methods = None  # further annotators, by name
pools = None  # for every data set but SVHN
svhn_pools = None
eps = 0.031  # for every test, and for training on every data set but SVHN
svhn_eps = 0.0156
trades_lambda = 1
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled

# %% tags=["grid", "hide-input"]
from rctlib.book import fairness, plots
from rctlib.book.claims import higher
from rctlib.book.parameters import for_ours
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select
from rctlib.support.values import choice

import seaborn as sns

study = Study(  # with the settings that the claims name
    "final_accuracy",
    globals(),
    **dict(columns=[1, 2, 3, 4], dataset=str, loss=str, network=str, methods=list[str]),
    **dict(pools=list[int], svhn_pools=list[int], eps=0.031, svhn_eps=0.0156, trades_lambda=1),
    **dict(cotrain_eps=0.02, lambda1=10, lambda2=0.5, lambda3=0.5),
)
for column in columns:
    choice("columns", str(column), ["1", "2", "3", "4"])


def added(p):
    """Each data set, loss or network that you have added gets a column."""
    yield from ((name, "madry", "resnet10") for name in p.datasets()[2:])
    yield from (("cifar", name, "resnet10") for name in p.losses()[2:])
    yield from (("cifar", "madry", name) for name in p.networks()[2:])


# %% [markdown]
# ## The runs
#
# Each model is scored on clean test images (*standard*), under the paper's PGD-5 and PGD-20, and under
# [the strong attack](attack_strength.ipynb), whose steps are long enough to cross the ε-ball. On a profile's own
# schedule RCT's annotator has more updates than RST's. So the largest pool runs again with equal ones, on the tuned
# schedule of [the label ladder](label_ladder.ipynb). Those runs are marked `later`: they are shown once they are
# stored, and `rct plan` queues them.

# %% tags=["grid"]
COLUMNS = {
    1: ("svhn", "trades", "cnn13"),
    2: ("cifar", "trades", "cnn13"),
    3: ("cifar", "madry", "cnn13"),
    4: ("cifar", "madry", "resnet10"),
}
ANNOTATORS = {"oracle": None, "RST": "pre-determined", "RCT": "deep-co-training"} | {m: m for m in methods or ()}
cotraining = dict(cotrain_eps=cotrain_eps, lambda1=lambda1, lambda2=lambda2, lambda3=lambda3)


def compare(p, source, training, net, pool, seed, tuned):
    equal = p.source(source).cotraining_updates if tuned else None
    split, weight = dict(pool=pool, seed=seed), for_ours(training, dict(trades_lambda=trades_lambda))
    robust = dict(eps=svhn_eps if source == "svhn" else eps, **weight, **split)
    for name, annotator in ANNOTATORS.items():
        labels = annotator and p.annotator(source, annotator, updates=equal, **split, **for_ours(annotator, cotraining))
        model = (p.tuned if tuned else p.robust)(source, training, net, labels, **robust)
        yield model, dict(labels=name)
        for attack in ("pgd-5", "pgd-20", "strong"):
            yield p.evaluation(model, attack, eps=eps), dict(labels=name)
        if source == "svhn":
            yield p.evaluation(model, "strong", eps=svhn_eps), dict(labels=name, test="strong, training ε")


def grid(p):
    for column, setting in [*((column, COLUMNS[column]) for column in columns), *enumerate(added(p), 5)]:
        source, training, net = (new or own for new, own in zip((dataset, loss, network), setting, strict=True))
        sizes = sorted((svhn_pools if source == "svhn" else pools) or p.source(source).pools)
        for pool, tuned in [(pool, False) for pool in sizes] + [(sizes[-1], True)] * (column in COLUMNS):
            place = dict(column=column, setting=f"{plots.label(training)}, {plots.label(net)}")
            place |= dict(largest=pool == sizes[-1], schedule="tuned" * tuned, later=tuned)
            for seed in seeds or (p.seeds if place["largest"] and column in (1, 4) else p.seeds[:1]):
                for run, side in compare(p, source, training, net, pool, seed, tuned):
                    yield run, place | side


runs = study.runs(grid)
runs["setting"] = runs.data + "\n" + runs.setting
top = complete(select(runs, largest=True, labels=["RST", "RCT", *(methods or ())]), by=["column", "test"])
top[["data", "method", "scale", "labels", "seed", "test", "accuracy"]].head()

# %% [markdown]
# ## The figure
#
# RCT minus RST on the largest pool, in the paper's four settings. A dot lies on its [95% interval](protocol.md), or is
# hollow if it has too few seeds for one; the grey band is one point either way.

# %%
rivals = select(top, test=["standard", "pgd-20", "strong"])
gaps = study.gaps(rivals, "labels", against="RST", by=["setting", "test"])
gaps["series"] = gaps.labels + ", " + gaps.scale if gaps.labels.nunique() > 1 else gaps.scale
figure = plots.intervals(gaps, y="setting", col="test", hue="series", xlabel="minus RST, points")
study.show(figure, top, "RCT's standard and robust accuracy minus RST's, in the paper's four settings.", gaps)

# %% [markdown]
# Against the size of the pool, these are the paper's twelve panels, turned so that each of its settings is a
# row. A curve takes the same seeds at every pool.

# %%
curves = complete(select(runs, schedule="", seed=seeds or [0]), by=["column"], profiles=1)
curves["panel"] = curves.setting + "\n" + curves.test.map(plots.label)


def against_pool(rows):
    style = plots.lines(rows, "labels") | dict(height=2.3, col_wrap=min(3, rows.panel.nunique()))
    figure = sns.relplot(plots.drawable(rows), x="pool", y="accuracy", col="panel", **style)
    plots.percent(figure, "test accuracy")
    plots.ticks(figure, "pool size")
    return figure


rows = curves[~curves.test.str.startswith("strong")]
study.show(against_pool(rows), rows, "Standard, PGD-5 and PGD-20 accuracy against pool size, for each method.")

# %% [markdown]
# The same models under the strong attack. The SVHN models are trained at half the radius that the paper tests
# at, so they are shown at both.

# %%
rows = curves[curves.test.str.startswith("strong")]
study.show(against_pool(rows), rows, "Accuracy under the strong attack against pool size, for each method.")

# %% [markdown]
# ## The verdict
#
# The paper gives no numbers here, so the claims are orderings, judged on the largest pool. RCT is given no win where
# its annotator had more updates than RST's, and no loss where their labels differ by less than the paper's 7 points.
# The headline claims from this figure, H2 to H4, are judged on [the label ladder](label_ladder.ipynb).

# %% tags=["claims"]
fair = dict(labels=("RCT", "RST"), needs=[fairness.updates, fairness.label_gap])
claims = []
for column, rows in select(runs, largest=True, column=list(COLUMNS)).groupby("column"):
    name = rows.setting.iloc[0].replace("\n", ", ")
    for test in ("standard", "pgd-5", "pgd-20"):
        text = f"{name}: RCT beats RST ({plots.label(test)})"
        claims.append(higher(f"6-{column}-{test}", "Fig. 6", text, rows, test=test, **fair))
verdicts = study.judge(*claims)


# %% tags=["claims", "hide-input"]
def lead(scale, column, test, metric="accuracy"):
    rows = select(runs, largest=True, scale=scale, column=column, test=test)
    return 100 * (mean(rows, metric, labels="RCT") - mean(rows, metric, labels="RST"))


equal = {key: row for key, row in verdicts.items() if row["scale"] == "laptop, tuned"}
if "6-1-pgd-20" in equal:
    study.finding(
        all(key.startswith("6-1") and row["verdict"] == "reproduced" for key, row in equal.items()),
        "**With equal annotator updates, RCT beats RST on the SVHN sample**, with TRADES, on the paper's three tests. "
        f"Its labels are {lead('laptop, tuned', 1, 'standard', 'label_accuracy'):.1f} points better. On clean images "
        f"its lead is {equal['6-1-standard']['measured']}; under PGD-20 it is {equal['6-1-pgd-20']['measured']}. "
        f"Under the strong attack it measures {lead('laptop, tuned', 1, 'strong'):.1f} points. "
        "The three columns on CIFAR-10 have not been run with equal updates.",
    )

paper, strong = ([lead("laptop", column, test) for column in (1, 2, 3, 4)] for test in ("pgd-20", "strong"))
study.finding(
    min(paper[:2]) > 1 > max(map(abs, paper[2:])),
    "**On `laptop`'s own schedule, RCT measures ahead in robustness with TRADES only.** Under PGD-20 it is "
    f"{paper[0]:.1f} points on the SVHN sample (three seeds) and {paper[1]:.1f} on CIFAR-10 (one seed); under the "
    f"strong attack, {strong[0]:.1f} and {strong[1]:.1f}. With Madry training, PGD-20 has them within a "
    "point. These are measurements and not verdicts, because RCT's annotator had twice the updates.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
