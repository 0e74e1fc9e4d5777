# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do better labels make a more robust model?
#
# **The claim (Figure 6).** Robust co-training (RCT) beats robust self-training (RST) in standard and in
# robust accuracy, across data sets, networks and both kinds of adversarial training.
#
# The three methods differ only in who labels the pool: the pre-determined annotator for RST, deep co-training
# for RCT, and the true labels for the oracle, which shows what a faultless annotator would gain. For a given seed
# they share the split, the first weights and the order of the batches.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
pools = None  # for CIFAR-10
svhn_pools = None
columns = [1, 2, 3, 4]  # of the figure
eps = 0.031  # for training on CIFAR-10, and for every test
svhn_eps = 0.0156  # for training on SVHN
trades_lambda = 1
cotrain_eps = 0.02  # the radius of the FGSM images that the two networks exchange
lambda1 = 10  # agreement on the pool
lambda2 = 0.5  # the peer's adversarial images, labelled
lambda3 = 0.5  # the peer's adversarial images, unlabelled

# %% tags=["hide-input"]
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import choice, count, integer, listed, radius

COLUMNS = {
    "1": ("svhn", "trades", "cnn13"),
    "2": ("cifar", "trades", "cnn13"),
    "3": ("cifar", "madry", "cnn13"),
    "4": ("cifar", "madry", "resnet10"),
}
ANNOTATOR = {"oracle": None, "RST": "pre-determined", "RCT": "deep-co-training"}
seeds = listed("seeds", seeds, integer)
sizes = {"cifar": listed("pools", pools, count), "svhn": listed("svhn_pools", svhn_pools, count)}
columns = listed("columns", columns, lambda name, value: choice(name, str(value), COLUMNS))
radii = {"cifar": radius("eps", eps), "svhn": radius("svhn_eps", svhn_eps)}
cotraining = {"cotrain_eps": cotrain_eps, "lambda1": lambda1, "lambda2": lambda2, "lambda3": lambda3}


def cells(p, column, method, pool, seed, priority):
    dataset, training, network = COLUMNS[column]
    split = {"pool": pool, "seed": seed}
    labels = ANNOTATOR[method] and p.annotator(dataset, ANNOTATOR[method], **split, **cotraining)
    model = p.robust(dataset, training, network, labels, eps=radii[dataset], trades_lambda=trades_lambda, **split)
    where = {"column": column, "setting": plots.setting(model), "method": method, "pool": pool}
    yield cell(model, priority, test="standard", **where)
    for attack in ("pgd-5", "pgd-20", "strong"):
        yield cell(p.evaluation(model, attack, eps=eps), priority, test=attack, **where)
    if dataset == "svhn":
        yield cell(p.evaluation(model, "strong", eps=svhn_eps), priority, test="own", **where)


def grid(p):
    for column in columns:
        options = sizes[COLUMNS[column][0]] or p.source(COLUMNS[column][0]).pools
        for pool in options:
            headline = pool == max(options)
            priority = 55 if not headline else 44 if column == "1" else 24 - int(column)
            for seed in seeds or (p.seeds if headline and column in ("1", "4") else p.seeds[:1]):
                shown = {"largest": headline, "curve": seed in (seeds or p.seeds[:1])}
                for method in ANNOTATOR:
                    yield from (c | shown for c in cells(p, column, method, pool, seed, priority))


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# First, the three methods on the largest pool, in the last of the paper's four settings. PGD-5 and PGD-20
# follow the paper's protocol, on the whole test set.

# %% tags=["hide-input"]
TESTS = {
    "standard": "standard",
    "pgd-5": "PGD-5",
    "pgd-20": "PGD-20",
    "strong": "strong",
    "own": "strong at training ε",
}


def setting(rows):
    return rows.setting.iloc[0]


def largest(table):
    figure, axes = plots.panels(1, 3, height=1.4)
    for ax, test in zip(axes, ("standard", "pgd-20", "strong"), strict=True):
        plots.bars(ax, table[table.test == test], f"{TESTS[test]} accuracy")
    figure.suptitle(f"{setting(table)}, pool of {table.pool.max():,}", size=10)
    return figure


study.show(
    largest,
    "Bars of standard and robust accuracy on the largest pool, for the oracle, RST and RCT.",
    only=f"column == '{max(columns)}' and largest and test in ['standard', 'pgd-20', 'strong']",
    headline=True,
)

# %% [markdown]
# Against the size of the pool, these are the paper's twelve panels, turned so that each of its settings is a
# row. A curve takes the same seeds at every pool; the verdicts take all that the largest has.


# %% tags=["hide-input"]
def draw(table):
    groups = [rows for _, rows in table.groupby(["column", "test"], sort=False)]
    figure, axes = plots.panels(-(-len(groups) // 3), min(3, len(groups)), height=2.2, count=len(groups))
    for ax, rows in zip(axes, groups, strict=True):
        plots.lines(ax, rows, "pool", xlabel="pool size", ylabel=TESTS[rows.test.iloc[0]])
        ax.set_title(setting(rows), size=8.5)
    return plots.legend(figure, table)


study.show(
    draw,
    "Twelve panels of standard, PGD-5 and PGD-20 accuracy against pool size, for the oracle, RST and RCT.",
    only="curve and test in ['standard', 'pgd-5', 'pgd-20']",
    part="column",
)

# %% [markdown]
# The same models under the strong attack. The SVHN models are trained at half the radius that the paper tests
# at, so they are shown at both.

# %% tags=["hide-input"]
study.show(
    draw,
    "Accuracy under the strong attack against pool size.",
    only="curve and test in ['strong', 'own']",
    part="column",
)

# %% [markdown]
# ## The verdict
#
# The paper gives no numbers here, so the claims are orderings, judged on the largest pool.


# %% tags=["hide-input"]
def claims(table):
    for _, rows in table.groupby("column"):
        top = rows[rows.pool == rows.pool.max()]
        for test in ("standard", "pgd-20"):
            rct, rst = (top[(top.method == method) & (top.test == test)] for method in ("RCT", "RST"))
            yield verdicts.higher("Fig. 6", f"{setting(rows)}: RCT beats RST ({TESTS[test]})", rct, rst)


study.judge(claims)

# %% [markdown]
# ## What the stored runs show
#
# **On the largest pool, RCT is ahead of RST on clean images in all four settings.** What it gains in
# robustness there depends on the loss.
#
# **With Madry training, better labels buy hardly any robustness here.** At full width RCT is about two points
# above RST on clean images with either network, and under one point above it under PGD-20 or the strong attack. One
# seed cannot establish either gap. In the narrow ResNet10, RCT is ahead on clean images with each of three
# seeds, and never ahead under PGD-20. The oracle says why: with every label right, it is only about a point
# more robust than RST, which leaves an annotator little to gain.
#
# **With TRADES, the paper's order shows.** RCT is more robust than RST under every attack and with every seed.
# On the SVHN sample the gap just exceeds its margin; on CIFAR-10 it is smaller, and has one seed. At twice
# their training radius, the SVHN models on RCT's labels even pass the oracle's under the strong attack, if by
# less than the margin, so the share of right labels may not be all that counts.
#
# **The smaller pools, with one seed each, agree.** With TRADES, RCT leads RST under every attack at every pool,
# and under PGD-20 its lead is least at the smallest. With Madry training the two stay within a point of each other
# under PGD-20. From the smallest pool to the largest, every method gains five to seven points under PGD-20 on the SVHN
# sample, and two at most on CIFAR-10. Every pool gets the same number of updates,
# [which can flatten a curve](pool_gain.ipynb).
#
# [A chapter of its own](label_gain.ipynb) tells the loss from the data, the network and the schedule. The
# paper's claim is about models trained to the end, which the `paper` profile does and we have not run.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("final_accuracy")
