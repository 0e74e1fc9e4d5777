# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When do better labels buy robustness?
#
# In [Figure 6](final_accuracy.ipynb), the true labels make a more robust model than the pre-determined
# annotator's on the SVHN sample, and hardly do in the CIFAR-10 ResNet10. Those two settings differ in four
# ways: the data, the network, the loss and the number of epochs. This chapter, which is not in the paper, walks
# from one to the other, one change at a time. At each step it measures the oracle's lead over RST, which is
# what a faultless annotator would gain.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, or the first of them for the costly steps
longer = 4  # CIFAR-10's long schedule, as a multiple of the profile's
shorter = 0.25  # SVHN's short schedule, likewise

# %% tags=["hide-input"]
from dataclasses import replace

from rctlib.book import plots, verdicts
from rctlib.book.study import Study, cell
from rctlib.support.values import integer, listed, positive

seeds = listed("seeds", seeds, integer)
STEPS = [  # data, loss, network, schedule, whether it is costly
    ("cifar", "madry", "resnet10", positive("longer", longer), True),
    ("cifar", "madry", "resnet10", 1, False),
    ("cifar", "madry", "cnn13", 1, True),
    ("cifar", "trades", "cnn13", 1, True),
    ("svhn", "trades", "cnn13", positive("shorter", shorter), False),
    ("svhn", "trades", "cnn13", 1, False),
    ("svhn", "madry", "cnn13", 1, False),
]


def place(model, schedule):
    epochs = model.updates * model.batch_size / (model.labelled + model.pool)
    name, length = plots.setting(model), f"{round(epochs, 1 if epochs < 10 else None):g} epochs"
    setting = name + f", {schedule:g}× as long" * (schedule != 1)
    return {"setting": setting, "length": length, "label": f"{name}\n{length}"}


def grid(p):
    for dataset, training, network, schedule, costly in STEPS:
        updates = max(1, round(schedule * p.robust_updates))
        for seed in seeds or (p.seeds[:1] if costly else p.seeds):
            for method, labels in (("oracle", None), ("RST", p.annotator(dataset, "pre-determined", seed=seed))):
                model = p.robust(dataset, training, network, labels, seed=seed, updates=updates)
                where = place(model, schedule) | {"method": method}
                yield cell(model, 48, test="standard", **where)
                yield cell(p.evaluation(model, "pgd-20"), 48, test="pgd-20", **where)
                yield cell(p.evaluation(model, "strong", eps=model.eps), 48, test="strong", **where)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure
#
# Each run is on the largest pool, and decays its learning rate over its own schedule. PGD-20 is the paper's
# test, at ε = 0.031. The lines are [95% margins](index.md#how-a-verdict-is-reached).

# %% tags=["hide-input"]
TESTS = {"standard": "standard", "pgd-20": "PGD-20", "strong": "strong at training ε"}


def sides(table, test):
    for name, rows in table[table.test == test].groupby("setting", sort=False):
        yield name, rows[rows.method == "oracle"], rows[rows.method == "RST"]


def draw(table):
    figure, axes = plots.panels(1, 3, height=0.5 + 0.4 * table.setting.nunique())
    for ax, (test, title) in zip(axes, TESTS.items(), strict=True):
        ax.sharex(axes[0])
        plots.gaps(ax, {a.label.iloc[0]: verdicts.gap(a, b) for _, a, b in sides(table, test)}, title)
        ax.set_xlabel("oracle − RST, points")
        ax.tick_params(labelleft=ax is axes[0])
    return figure


study.show(draw, "The oracle's lead over RST in standard and robust accuracy, in seven settings.", part="setting")

# %% [markdown]
# ## The verdict


# %% tags=["hide-input"]
def claims(table):
    for name, oracle, rst in sides(table, "pgd-20"):
        claim = verdicts.higher("Ours", f"{name}: the oracle beats RST (PGD-20)", oracle, rst)
        yield replace(claim, schedule=oracle.length.iloc[0])


study.judge(claims, front_page=False)

# %% [markdown]
# ## What the stored runs show
#
# None of the PGD-20 gaps exceeds its margin, so read the pattern as a lead to follow and not as a proof.
#
# **The loss seems to matter most.** Under PGD-20 the true labels are worth about a point to every Madry model,
# whatever its data, network or schedule, and between two and four to every TRADES model. TRADES here has the
# paper's λ = 1, at which it fits clean images more and is the less robust of the two on CIFAR-10. The gain may
# belong to that λ: at λ = 6, [our recipe](stronger_recipe.ipynb) gets little from nearly perfect labels.
#
# **Short training seems not to be the cause.** Four times the schedule on CIFAR-10 doubles what true labels add
# to standard accuracy, and leaves what they add under PGD-20 at under a point. On the SVHN sample, a quarter
# of the schedule keeps most of the gap. The longest of these schedules is still far below the paper's.
#
# **The data and the radius count too.** At their own training radius, half of CIFAR-10's, the SVHN models gain
# more from true labels: several points even with Madry training, and about twice that with TRADES.
#
# **On CIFAR-10, time buys more than labels do.** Under either attack, RST on the long schedule is more robust
# than the oracle on the short one.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("label_gain")
