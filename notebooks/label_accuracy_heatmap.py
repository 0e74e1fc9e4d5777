# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much do wrong labels cost?
#
# **The claim (Figure 1).** For a fixed amount of extra data, more accurate labels raise both standard and
# robust accuracy. More data helps when its labels are good, and hurts when they are poor.
#
# No annotator takes part here. A ResNet10 is trained adversarially on the labelled images and a *pool* of further
# ones, after an exact share of the pool's labels has been moved to another class at random. Every cell gets the same
# number of updates, so a larger pool brings more data and no more compute.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
dataset = "cifar"
network = "resnet10"
losses = ["madry", "trades"]
pools = None
label_accuracies = None
eps = 0.031  # for training and for testing
trades_lambda = 1

# %% tags=["grid", "hide-input"]
from rctlib.book import plots
from rctlib.book.claims import higher
from rctlib.book.parameters import for_ours
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean, select

import seaborn as sns

study = Study(  # with the settings that the claims name
    "label_accuracy_heatmap",
    globals(),
    **dict(dataset="cifar", network="resnet10", losses=["madry", "trades"]),
    **dict(pools=list[int], label_accuracies=list[float], eps=0.031, trades_lambda=1),
)

# %% [markdown]
# ## The runs
#
# Each model is scored on clean test images (*standard*), under the paper's PGD-5 and PGD-10, and under
# [the strong attack](attack_strength.ipynb), whose steps are long enough to cross the ε-ball. The claims also take
# two cells from [the label ladder](label_ladder.ipynb), which has a tuned schedule and three seeds.


# %% tags=["grid"]
def scored(model, attacks, p):
    return [model, *(p.evaluation(model, attack, eps=eps) for attack in attacks)]


def grid(p):
    sizes = sorted(pools or p.source(dataset).pools)
    for loss in losses:
        settings = dict(eps=eps, **for_ours(loss, dict(trades_lambda=trades_lambda)))
        for seed in seeds or p.seeds[:1]:
            for pool in sizes:
                size = {sizes[0]: "smallest", sizes[-1]: "largest"}.get(pool, "between")
                for right in label_accuracies or p.label_accuracies:
                    model = p.robust(dataset, loss, network, pool=pool, label_accuracy=right, seed=seed, **settings)
                    for run in scored(model, ["pgd-5", "pgd-10", "strong"], p):
                        overall = (model.labelled + right * pool) / (model.labelled + pool)
                        yield run, dict(right=right, overall=overall, size=size, schedule="")
        for right in (0.73, 1.0):
            for run in scored(p.tuned(dataset, loss, network, label_accuracy=right, **settings), ["pgd-10"], p):
                yield run, dict(right=right, size="largest", schedule="tuned", later=True)


runs = study.runs(grid)
shown = complete(select(runs, schedule=""), profiles=1)
shown["panel"] = shown.data + ", " + shown.method.map(plots.label) + "\n" + shown.test.map(plots.label)
shown[["method", "pool", "right", "seed", "test", "accuracy"]].head()

# %% [markdown]
# ## The figure
#
# Each cell is a test accuracy in percent. The pool grows to the right and its labels improve upwards. The paper has
# the first three rows.

# %%
figure, axes = plots.panels(4, len(losses), height=2.2)
for ax, (_, rows) in zip(axes, shown.groupby([shown.test.factorize()[0], shown.method.factorize()[0]]), strict=True):
    cells = 100 * rows.groupby(["right", "pool"]).accuracy.mean().unstack().iloc[::-1]
    cells = cells.rename(index="{:.0%}".format, columns="{:,}".format)
    if cells.notna().any(axis=None):
        sns.heatmap(cells, annot=True, fmt=".1f", cmap="cividis", linewidths=1, ax=ax, **plots.colour_bar(ax))
    ax.set(title=rows.panel.iloc[0], xlabel="pool size", ylabel="right labels")
    ax.tick_params(rotation=0)
study.show(figure, shown, "Heatmaps of test accuracy over pool size and label accuracy, for each loss and attack.")

# %% [markdown]
# ## One axis in place of two
#
# A larger pool also dilutes the labelled images, whose labels are all right. To tell that apart from the
# effect of more data, here are the same cells against the share of *all* training labels that are right. Where
# the lines coincide, the size of the pool matters only through that share.

# %%
diluted = shown[shown.test != "pgd-5"].assign(pool=shown.pool.map("pool of {:,}".format))
style = plots.lines(diluted, "pool") | dict(height=2.3)
figure = sns.relplot(plots.drawable(diluted), x="overall", y="accuracy", col="panel", col_wrap=3, **style)
plots.percent(figure, "test accuracy")
plots.percent(figure, "right labels, overall", axis="x")
study.show(figure, diluted, "Test accuracy against the share of right labels, with one line for each pool size.")

# %% [markdown]
# ## The verdict
#
# 73% is what the paper reports for its baseline annotator. The headline claim from this figure, H1, is judged on
# [the label ladder](label_ladder.ipynb).

# %% tags=["claims"]
claims = []
for loss in ("madry", "trades"):
    name, rows = plots.label(loss), select(runs, method=loss)
    for test in ("standard", "pgd-10"):
        text = f"{name}: labels 100% right beat labels 73% right ({plots.label(test)})"
        claims.append(higher(f"1-{loss}-{test}", "Fig. 1", text, rows, test=test, size="largest", right=(1, 0.73)))
    rows = select(rows, test="pgd-10", schedule="")
    text = f"{name}: with true labels, a larger pool helps (PGD-10)"
    claims.append(higher(f"1-{loss}-helps", "Fig. 1", text, rows, right=1, size=("largest", "smallest")))
    text = f"{name}: with labels 60% right, a larger pool hurts (PGD-10)"
    claims.append(higher(f"1-{loss}-hurts", "Fig. 1", text, rows, right=0.6, size=("smallest", "largest")))
verdicts = study.judge(*claims)

# %% tags=["claims", "hide-input"]
heat = select(runs, scale="laptop", seed=0)


def gain(loss, test):
    rows = select(heat, method=loss, test=test, size="largest")
    return 100 * (mean(rows, right=1) - mean(rows, right=0.6))


weak, strong, trades = gain("madry", "pgd-5"), gain("madry", "strong"), gain("trades", "strong")
study.finding(
    weak > 2 * strong > 0,
    "**In the heatmap, most of Madry training's gain belongs to the weak attack** (`laptop`, one seed). On the largest "
    f"pool, going from the worst labels to the true ones gains {weak:.1f} points under PGD-5 and {strong:.1f} under "
    "the strong attack. An attack that stops short of the edge of the ball measures something between standard and "
    f"robust accuracy. TRADES gains {trades:.1f} under the strong attack.",
)
poor, hurts = select(heat, method="madry", test="strong", right=0.6), verdicts.get("1-madry-hurts", {})
strong = 100 * (mean(poor, size="smallest") - mean(poor, size="largest"))
study.finding(
    hurts.get("verdict") == "reproduced" and abs(strong) < 1,
    "**With labels 60% right, a larger pool hurts Madry training under the paper's PGD-10.** The smallest pool leads "
    f"the largest by {hurts.get('measured')}. Under the strong attack, which has one seed, it leads by {strong:.1f}.",
)
true = select(runs, method="madry", test=["pgd-10", "strong"], right=1, scale="laptop", size=["smallest", "largest"])
gaps = {gap.test: gap for gap in study.gaps(true, "size", against="smallest", by=["test"]).itertuples()}
said = {test: f"{gap.estimate:.1f} points ({gap.low:+.1f} to {gap.high:+.1f})" for test, gap in gaps.items()}
study.finding(
    all(gap.low < 0 < gap.estimate and gap.seeds == 3 for gap in gaps.values()),
    "**With true labels, three seeds do not settle whether a larger pool helps Madry training.** The largest leads the "
    f"smallest by {said.get('pgd-10', 'nan')} under PGD-10, and by {said.get('strong', 'nan')} under the "
    "strong attack.",
)
weak, strong = (
    100 * (mean(heat, method="trades", test=test) - mean(heat, method="madry", test=test))
    for test in ("pgd-5", "strong")
)
study.finding(
    weak > 0 > strong,
    f"**The two attacks rank the losses in opposite ways.** Over the heatmap's cells, TRADES is {weak:.1f} points "
    f"above Madry training under PGD-5, and {-strong:.1f} below it under the strong attack. That is TRADES at the "
    "paper's λ = 1, with two attack steps in training.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
