# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How far does PGD-5 overstate robustness?
#
# The paper tests with steps of 0.003 inside a ball of radius 0.031. Five such steps move a pixel by 0.015 at
# most, less than half of the radius, so the attack is still on its way when it stops. This chapter is not in
# the paper: it attacks one model, the CNN13 that Madry training makes from the true labels, in several ways.

# %% tags=["parameters", "hide-input"]
profile = "laptop"  # smoke, laptop, gpu or paper
train = True  # False draws what is stored, and leaves the rest for `rct work`
seeds = None  # None takes the profile's, here and below
radii = ["2/255", "4/255", "8/255", "12/255", "16/255"]
steps = [1, 5, 20]

# %% tags=["hide-input"]
from rctlib import catalogue
from rctlib.book import plots, verdicts
from rctlib.book.explorers import explore, label
from rctlib.book.study import Study, cell
from rctlib.support.values import count, integer, listed, radius

seeds, radii, steps = listed("seeds", seeds, integer), listed("radii", radii, radius), listed("steps", steps, count)


def grid(p):
    for seed in seeds or p.seeds[:1]:
        model = p.robust("cifar", "madry", "cnn13", seed=seed)
        yield cell(model, 46, part="protocol", method="no attack")
        for attack in ("pgd-5", "pgd-20", "strong"):
            yield cell(p.evaluation(model, attack), 46, part="protocol", method=attack)
        for eps in radii:
            for n in steps:  # a step size of 0 means the attack's own: 2.5 ε / steps
                run = p.evaluation(model, f"pgd-{n}", eps=eps, step_size=0, images=p.strong_images)
                yield cell(run, 46, part="sweep", eps=eps, steps=n)


study = Study(grid, profile, train)

# %% [markdown]
# ## The figure


# %% tags=["hide-input"]
def draw(table):
    figure, (ax,) = plots.panels(1, 1, height=1.7)
    plots.bars(ax, table, "test accuracy at ε = 0.031")
    return figure


study.show(
    draw,
    "Bars of one model's accuracy with no attack, under the paper's PGD-5 and PGD-20, and under the strong attack.",
    only="part == 'protocol'",
)


# %% tags=["hide-input"]
def claims(table):
    at = {attack: table[table.method == attack] for attack in ("pgd-5", "pgd-20", "strong")}
    yield verdicts.higher("Ours", "The paper's PGD-5 reads above the strong attack", at["pgd-5"], at["strong"])
    yield verdicts.higher("Ours", "The paper's PGD-20 reads above the strong attack", at["pgd-20"], at["strong"])


study.judge(claims, front_page=False)

# %% [markdown]
# ## Explore the attack
#
# Here PGD takes steps of 2.5 ε ÷ steps, long enough to cross the ball. When CIFAR-10 is on the machine, the
# figure also attacks the first test image that the shipped model gets right; the perturbation is stretched to
# fill the range of colours.

# %% tags=["hide-input"]
from rctlib.support import files

sweep, shipped = study.table[study.table.part == "sweep"], study.table.run.iloc[0]
with_data = shipped.data == "smoke" or (files.data_folder() / "cifar-10-batches-py").is_dir()
if with_image := with_data and study.store.provides(shipped):
    from rctlib import attacks, data, evaluate
    from rctlib.runs.artefacts import load_model

    model, (_, _, x, y) = load_model(study.store, shipped), data.load(shipped.data)
    first = int((evaluate.predict(model, x[:64]).argmax(1) == y[:64]).byte().argmax())
    image, truth = x[first : first + 1] / 255, y[first : first + 1]


def frame(eps, n):
    figure, (ax, *pictures) = plots.panels(1, 1 + with_image)
    for other, rows in sweep.groupby("steps"):
        curve = rows.groupby("eps").accuracy.mean()
        style = {"color": plots.BLUE, "label": f"PGD-{n}"} if other == n else {"color": "0.8", "zorder": 1}
        ax.plot(curve.index * 255, curve, marker="o", **style)
    ax.axvline(eps * 255, **plots.STATED)
    here = sweep[(sweep.steps == n) & (sweep.eps == eps)].accuracy.mean()
    plots.percent(ax, "robust accuracy", f"PGD-{n} at {label(eps)}: {plots.number(here)}")
    ax.set(xlabel="ε × 255", xlim=(0, 270 * max(radii)), ylim=(0, None))
    for picture in pictures:
        adversarial = attacks.pgd(model, image, truth, eps=eps, steps=n, seed=0)
        before, after = (
            catalogue.class_names(shipped.data)[evaluate.predict(model, z).argmax()] for z in (image, adversarial)
        )
        plots.strip(
            picture,
            {
                f"clean:\n{before}": image,
                "perturbation": 0.5 + (adversarial - image) / (2 * eps or 1),
                f"attacked:\n{after}": adversarial,
            },
        )
    return figure


explore(frame, {"ε": radii, "steps": steps}, alt="Robust accuracy against ε", caption=study.caption("part == 'sweep'"))

# %% [markdown]
# ## What the stored runs show
#
# The paper's PGD-5 reads about half as high again as the strong attack, at both scales, so it is better taken
# as a second measure of standard accuracy than as one of robustness. Its PGD-20 is a few points too high. The
# fault is the step and not the count: with steps that cross the ball, five come close to twenty.
#
# ## Rerun it
#
# Add `-p NAME VALUE` for any of the parameters in the first folded cell.

# %% tags=["remove-input"]
study.rerun("attack_strength")
