# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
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
# Certified robust accuracy (CRA) is the share of images whose true score leads by more than $\sqrt2\,r$; see
# [certificates](background.md#certificates). The queue orders examples by their last loss minus $\alpha$
# times the epoch in which it was seen, so an easy example comes up again once it has waited long enough.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
epochs = None  # the budgets to try
alpha = 0.1
images = None  # how many training images
width = None
depth = None

# %% tags=["hide-input"]
from dataclasses import replace

from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import count, integer, listed

seeds, epochs = listed("seeds", seeds, integer), listed("epochs", epochs, count)


def grid(p):
    for budget in epochs or p.mining_epochs:
        for seed in seeds or (p.seeds if budget <= 512 else p.seeds[:1]):
            for sampling in ("priority", "uniform"):
                if sampling == "uniform" or epochs or budget <= 512:
                    run = p.mining(sampling, budget, alpha=alpha, images=images, width=width, depth=depth, seed=seed)
                    yield cell(run, 30 if budget <= 256 else 41, method=sampling, epochs=budget)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Each point is a run of its own, with a complete schedule of that many epochs. The lines are not learning
# curves.


# %% tags=["hide-input"]
def draw(table):
    figure, axes = plots.panels(2, 2, height=2.5)
    run = table.run.iloc[0]
    names = {"train": f"{run.images:,} training images", "test": "test images"}
    for ax, (split, r) in zip(axes, [(split, r) for split in names for r in ("36/255", "1")], strict=True):
        plots.lines(
            ax,
            table,
            "epochs",
            f"{split}_cra_{r}",
            xlabel="epochs",
            ylabel="CRA",
            title=f"{names[split]}, radius {r}",
            log=True,
        )
    return plots.legend(figure, table)


study.show(
    draw,
    "Certified accuracy against epochs on training and test images, at radii 36/255 and 1, with and without the queue.",
    part="epochs",
)

# %% [markdown]
# ## The verdict
#
# A run counts as having fitted the training set when 99.9% of it is certified.
#
# An epoch of the `laptop` profile is 8 updates, where the post's is 196. Its shortest runs have therefore
# barely begun to learn, and say little about the post's claims for 32 epochs.


# %% tags=["hide-input"]
def claims(table):
    table = table.reindex(columns=[*table.columns.union(["train_cra_1", "train_cra_36/255"])])
    training = table.assign(images=table.run.iloc[0].images)

    def at(rows, method, budget):
        return rows[(rows.method == method) & (rows.epochs == budget)]

    first, long = table.epochs.min(), min(set(table.epochs), key=lambda budget: abs(budget - 256))
    queue, uniform = (at(training, method, long) for method in ("priority", "uniform"))
    yield verdicts.within(
        "Post", f"The queue fits the training set at radius 1 in {long} epochs", queue, 0.999, 1, "train_cra_1"
    )
    yield verdicts.higher(
        "Post", f"After {long} epochs it certifies more of it than uniform sampling", queue, uniform, "train_cra_1"
    )

    def needs(method, r):
        means = table[table.method == method].groupby("epochs")[f"train_cra_{r}"].mean()
        return min(means.index[means >= 0.999], default=None)

    def slower(text, slow, fast, factor):
        if not fast:
            return verdicts.Claim("Post", text)
        longest = table[table.status == "ok"].epochs.max()
        seeds = int(at(table, "uniform", slow or longest).train_cra_1.count())
        measured = f"{slow or f'over {longest}'} epochs against {fast}"
        holds = slow >= factor * fast if slow else 2 * longest >= factor * fast or None
        return verdicts.Claim("Post", text, measured, seeds, holds, absolute=True)

    yield slower("Uniform sampling needs about 16 times the epochs", needs("uniform", "1"), needs("priority", "1"), 8)
    yield slower("The queue fits radius 1 later than 36/255", needs("priority", "1"), needs("priority", "36/255"), 2)
    early, text = at(training, "uniform", first), f"After {first} epochs uniform sampling has"
    yield verdicts.within("Post", f"{text} some (1%) at radius 1", early, 0.01, 1, "train_cra_1")
    yield verdicts.within("Post", f"{text} fitted about 80% at 36/255", early, 0.78, 0.82, "train_cra_36/255")
    queue, uniform = (at(table, method, long) for method in ("priority", "uniform"))
    for r in ("36/255", "1"):
        text = f"After {long} epochs uniform sampling has the higher test CRA at radius {r}"
        yield verdicts.higher("Post", text, uniform, queue, f"test_cra_{r}")


def at_scale(table):
    """The `gpu` profile already has the post's size, so it can refute the post's values."""
    run = table.run.iloc[0]
    full = (run.images, run.width, run.depth) == (50_000, 3072, 8)
    return (replace(claim, absolute=False) if full else claim for claim in claims(table))


study.judge(at_scale)

# %% [markdown]
# ## What the stored runs show
#
# The main claim holds in the narrow network. The queue certifies every training image at radius 1 in the
# post's 256 epochs. Uniform sampling is ahead on the shortest runs, and then slow over its last few images: it
# needs 8 times the epochs to reach 99.9%, where the post reports 16 times. None of this helps on the test set,
# on which the two end within a point of each other.
#
# The post's own network, 8 × 3,072 on all 50,000 images, is the `gpu` profile, and has no stored run.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("hard_mining")
