# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the queue chase wrong labels?
#
# The two texts meet here. Hard mining spends its updates on the examples with the highest loss, and a wrongly
# labelled image is likely to be one of them. This chapter, which is in neither text, trains the AOL MLP on
# the pre-determined annotator's pseudo-labels and counts where the draws go. Uniform sampling draws wrong
# labels exactly as often as they occur.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
epochs = None
alpha = 0.1
images = None  # how many training images
width = None
depth = None

# %% tags=["hide-input"]
from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import count, integer, listed

seeds, epochs = listed("seeds", seeds, integer), listed("epochs", epochs, count)


def grid(p):
    for seed in seeds or p.seeds[:1]:
        labels = p.annotator("cifar", "pre-determined", seed=seed)
        size = {
            "images": min(p.mining_images, labels.pool) if images is None else images,
            "width": width,
            "depth": depth,
        }
        for budget in epochs or p.mining_epochs[:3]:
            for sampling in ("priority", "uniform"):
                yield cell(
                    p.mining(sampling, budget, labels=labels, alpha=alpha, seed=seed, **size),
                    48,
                    method=sampling,
                    epochs=budget,
                )


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure


# %% tags=["hide-input"]
def draw(table):
    figure, (left, right) = plots.panels(1, 2)
    plots.lines(left, table, "epochs", "wrong_draws", xlabel="epochs", ylabel="draws with a wrong label", log=True)
    plots.lines(right, table, "epochs", "test_cra_36/255", xlabel="epochs", ylabel="test CRA at 36/255", log=True)
    return plots.legend(figure, table)


study.show(
    draw, "The share of draws that have a wrong label, and test CRA, against epochs, with and without the queue."
)

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    rows = table[table.epochs == table.epochs.max()].assign(images=table.run.iloc[0].images)
    queue, uniform = (rows[rows.method == method] for method in ("priority", "uniform"))
    yield verdicts.higher(
        "Ours", "The queue draws wrong labels more often than they occur", queue, uniform, "wrong_draws"
    )


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# The queue does draw wrong labels more often than they occur, but only by a few points. An MLP that sees so
# few images can barely tell a wrong label from a hard image, and has to memorise both.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("mining_wrong_labels")
