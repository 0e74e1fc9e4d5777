# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much do wrong labels cost?
#
# **The claim (Figure 1).** For a fixed amount of extra data, more accurate labels raise both standard and
# robust accuracy. More data helps when its labels are good, and hurts when they are poor.
#
# No annotator takes part here. A ResNet10 is trained adversarially on the labelled images and a pool, after
# an exact share of the pool's labels has been moved to another class at random. Every cell gets the same
# number of updates, so a larger pool brings more data and no more compute.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
pools = None
label_accuracies = None
eps = 0.031  # for training and for testing
trades_lambda = 1

# %% tags=["hide-input"]
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import count, integer, listed, share

seeds, pools = listed("seeds", seeds, integer), listed("pools", pools, count)
label_accuracies = listed("label_accuracies", label_accuracies, share)


def grid(p):
    for seed in seeds or p.seeds[:1]:
        for method in ("madry", "trades"):
            for pool in pools or p.cifar.pools:
                for right in label_accuracies or p.label_accuracies:
                    settings = {"pool": pool, "seed": seed, "eps": eps, "trades_lambda": trades_lambda}
                    model = p.robust("cifar", method, "resnet10", label_accuracy=right, **settings)
                    where = {"training": method, "pool": pool, "right": right}
                    yield cell(model, 60, test="standard", **where)
                    for attack in ("pgd-5", "pgd-10", "strong"):
                        yield cell(p.evaluation(model, attack, eps=eps), 60, test=attack, **where)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Each cell is a test accuracy in percent. The pool grows to the right and its labels improve upwards. PGD-5
# and PGD-10 follow the paper's protocol, on the whole test set.

# %% tags=["hide-input"]
TRAINING = {"madry": "Madry", "trades": "TRADES"}
TESTS = {"standard": "standard", "pgd-5": "PGD-5", "pgd-10": "PGD-10", "strong": "strong attack"}


def draw(table, tests=("standard", "pgd-5", "pgd-10")):
    places = [(training, test) for training in TRAINING for test in tests]
    figure, axes = plots.panels(*((2, 3) if len(tests) == 3 else (1, 2)), height=2.5)
    for ax, (training, test) in zip(axes, places, strict=True):
        rows = table[(table.training == training) & (table.test == test)]
        plots.heatmap(ax, rows, "pool", "right")
        ax.set(title=f"{TRAINING[training]}, {TESTS[test]}", xlabel="pool size", ylabel="label accuracy")
        ax.set_xticklabels([f"{pool:,}" for pool in sorted(set(rows.pool))])
        ax.set_yticklabels([f"{right:.0%}" for right in sorted(set(rows.right), reverse=True)])
    return figure


study.show(
    draw,
    "Six heatmaps of test accuracy over pool size and label accuracy, for Madry and TRADES training.",
    only="test != 'strong'",
)

# %% [markdown]
# The paper's attacks take steps too short to cross the ε-ball, so they
# [overstate robustness](attack_strength.ipynb). Here are the same models under the strong attack.

# %% tags=["hide-input"]
study.show(
    lambda table: draw(table, ["strong"]), "Two heatmaps of accuracy under the strong attack.", only="test == 'strong'"
)

# %% [markdown]
# ## One axis in place of two
#
# A larger pool also dilutes the labelled images, whose labels are all right. To tell that apart from the
# effect of more data, here are the same cells against the share of *all* training labels that are right. Where
# the lines coincide, the size of the pool matters only through that share. All panels have the same scale.


# %% tags=["hide-input"]
def diluted(table):
    labelled = table.run.iloc[0].labelled
    table = table.assign(overall=(labelled + table.right * table.pool) / (labelled + table.pool))
    figure, axes = plots.panels(2, 3, height=2.3)
    for ax, ((training, test), rows) in zip(axes, table.groupby(["training", "test"], sort=False), strict=True):
        plots.by_pool(ax, rows, "overall", "right labels, overall", f"{TRAINING[training]}, {TESTS[test]}")
    plots.same_span(axes)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


study.show(
    diluted,
    "Six panels of test accuracy against the share of right labels, with one line for each pool size.",
    only="test != 'pgd-5'",
)

# %% [markdown]
# ## The verdict
#
# True labels are compared with the label accuracy nearest to 73%, which is what the paper reports for its
# baseline annotator.


# %% tags=["hide-input"]
def claims(table):
    best, small, large = table.right.max(), table.pool.min(), table.pool.max()
    poor = min(set(table.right), key=lambda right: abs(right - 0.73))

    def at(training, test, pool, right):
        return table.query("training == @training and test == @test and pool == @pool and right == @right")

    for training, name in TRAINING.items():
        for test in ("standard", "pgd-10"):
            text = f"{name}: labels {best:.0%} right beat labels {poor:.0%} right ({TESTS[test]})"
            yield verdicts.higher("Fig. 1", text, at(training, test, large, best), at(training, test, large, poor))
        more, less = (at(training, "pgd-10", pool, best) for pool in (large, small))
        yield verdicts.higher("Fig. 1", f"With good labels, a larger pool helps ({name}, PGD-10)", more, less)
        more, less = (at(training, "pgd-10", pool, table.right.min()) for pool in (large, small))
        yield verdicts.higher("Fig. 1", f"With poor labels, a larger pool hurts ({name}, PGD-10)", less, more)


study.judge(claims)

# %% [markdown]
# ## What the stored runs show
#
# These remarks rest on one seed.
#
# **Better labels help, as the paper says.** With either loss and at every pool size, each step up in label
# accuracy raises standard, PGD-5 and PGD-10 accuracy.
#
# **A large pool with poor labels hurts Madry training, by dilution.** Against the overall share of right labels,
# the three pools fall on nearly one line for standard accuracy. It is the share of wrong labels that does the
# harm, and not their number. It does not hurt TRADES, whose rows are flat to about two points.
#
# **Most of Madry training's gain in robustness belongs to the weak attack.** On the largest pool, going from the
# worst labels to the true ones gains 13 points under PGD-5, and under 4 against the strong attack. On the smallest
# pool it gains under 1. An attack that stops short of the edge of the ball measures something between standard
# and robust accuracy, and so inherits the former's gain. Against the strong attack, more data seems to matter
# about as much as better labels, though 1,000 test images cannot establish gaps this small.
#
# **TRADES's gain survives the strong attack.** The same change of labels is worth 6 to 7 points there at every
# pool size, while it moves standard accuracy less than half as much as Madry training's.
# [An annotator's labels](label_gain.ipynb) also cost TRADES more of its robustness.
#
# **The paper's PGD-5 ranks the two losses the wrong way round.** It puts TRADES above Madry training in every cell,
# and the strong attack puts it at least 8 points below. That is TRADES at the paper's λ = 1, and with two attack
# steps in training.
#
# Read the heatmap as a worst case: its mistakes are random, and
# [a real annotator's cost far less](label_noise.ipynb) at the same label accuracy.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("label_accuracy_heatmap")
