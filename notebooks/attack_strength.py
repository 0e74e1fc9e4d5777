# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How far does PGD-5 overstate robustness?
#
# The paper tests with steps of 0.003 inside a ball of radius 0.031. Five such steps move a pixel by 0.015 at
# most, less than half of the radius, so the attack is still on its way when it stops. The *strong attack* adapts its
# step, tries each wrong class in turn, and counts an image only if it survives them all. This chapter is not in
# the paper: it attacks one model, the CNN13 that Madry training makes from the true labels, in several ways.

# %% tags=["parameters"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, and seed 0 alone for the sliders
radii = ["2/255", "4/255", "8/255", "12/255", "16/255"]
steps = [1, 2, 5, 10, 20]

# %% tags=["grid", "hide-input"]
from itertools import product

from rctlib.book import plots
from rctlib.book.claims import higher
from rctlib.book.explorers import LINES, RING, explore, label, panels, percent, stops
from rctlib.book.study import Study
from rctlib.book.tables import complete, mean

import seaborn as sns

study = Study("attack_strength", globals(), radii=[n / 255 for n in (2, 4, 8, 12, 16)], steps=[1, 2, 5, 10, 20])
radii, steps = stops(study, radii, steps)

# %% [markdown]
# ## The paper's attacks
#
# Beside that model stands the oracle of [the label ladder](label_ladder.ipynb), a ResNet10 on a tuned schedule.
# All three attacks meet it on the same images, so their differences are paired.


# %% tags=["grid"]
def grid(p):
    for seed in seeds or p.seeds:
        yield (model := p.robust("cifar", "madry", "cnn13", seed=seed))
        for attack in "pgd-5", "pgd-20", "strong":
            yield p.evaluation(model, attack)
        ladder, place = p.tuned("cifar", "madry", "resnet10", seed=seed), dict(schedule="tuned ResNet10", later=True)
        for attack in ("pgd-5", "pgd-20", "strong") if p.name == "laptop" else ():
            yield p.evaluation(ladder, attack, images=p.strong_images), place


runs = study.runs(grid)

# %% [markdown]
# Each dot is the accuracy under one test minus that under the strong attack. It lies on its
# [95% interval](protocol.md), or is hollow if it has too few seeds for one.

# %%
shown = complete(runs)
gaps = study.gaps(shown, "test", against="strong", by=["data"])
figure = plots.intervals(gaps, y="test", col="data", hue="scale", xlabel="minus the strong attack, points")
study.show(figure, shown, "Accuracy when clean and under the paper's PGD, minus that under the strong attack.", gaps)

# %% tags=["claims"]
text = "The paper's PGD-{} reads above the strong attack"
claims = [higher(f"pgd-{n}", "Ours", text.format(n), runs, test=(f"pgd-{n}", "strong")) for n in (5, 20)]
verdicts = study.judge(*claims)

# %% [markdown]
# ## Explore the attack
#
# Here PGD takes steps of 2.5 ε ÷ steps, long enough to cross the ball.


# %% tags=["grid"]
def sweep_grid(p):
    for eps, n, seed in product(radii, steps, seeds or [0]):
        model = p.robust("cifar", "madry", "cnn13", seed=seed)
        run = p.evaluation(model, f"pgd-{n}", eps=eps, step_size=0, images=p.strong_images)
        yield run, {"ε": label(eps), "radius": 255 * eps, "steps": str(n), "count": n}


sweep = complete(study.runs(sweep_grid), profiles=1)

# %% tags=["hide-input"]
by_radius, by_steps = panels(2)
sns.lineplot(sweep, x="radius", y="accuracy", hue="steps", ax=by_radius, **LINES)
sns.lineplot(sweep, x="count", y="accuracy", hue="ε", ax=by_steps, **LINES)
by_steps.set(xscale="log")
for ax, title in (by_radius, "ε × 255"), (by_steps, "steps"):
    plots.ticks(ax, title)
    plots.percent(ax, "accuracy under PGD")


def present(eps, n):
    here = mean(sweep, ε=label(eps), count=n)
    by_radius.plot(255 * eps, here, **RING)
    by_steps.plot(n, here, **RING)
    return f"{sweep.data.iloc[0]}: PGD-{n} at {label(eps)} leaves {percent(here)}"


alt = "Accuracy under PGD against ε, and against the number of steps"
explore(present, [by_radius, by_steps], {"ε": radii, "steps": steps}, sweep, alt=alt, caption=study.caption(sweep))

short, strong = (mean(runs, scale=sweep.scale.iloc[0], seed=0, test=test) for test in ("pgd-5", "strong"))
five, twenty = (mean(sweep, ε="8/255", count=n) for n in (5, 20))
study.finding(
    short - five > 0.1 and five - twenty < 0.02,
    f"The fault is the step and not the count. The paper's PGD-5 leaves {short:.1%} of this model's test images. With "
    f"steps that cross the ball, five leave {five:.1%} and twenty {twenty:.1%}; the strong attack leaves {strong:.1%}.",
)

# %% [markdown]
# ## Rerun it

# %% tags=["remove-input"]
study.rerun()
