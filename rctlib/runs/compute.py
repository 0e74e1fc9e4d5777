"""Turn each kind of spec into calls of the library, and those into metrics and curves."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rctlib import annotators, attacks, catalogue, data, evaluate, losses, models, trainers
from rctlib.augment import ShiftFlip
from rctlib.runs import artefacts, given, networks, outcomes
from rctlib.runs.spec import Annotator, Evaluation, Mining, Robust, Spec, SplitRun
from rctlib.runs.store import WEIGHTS, Record, Store
from rctlib.support import additions, hardware, seeds, tensors, weights
from rctlib.support.settings import Settings

MONITOR = 1000  # test images on which co-training's total variation is measured
TRANSFER = 0.02  # the radius of the FGSM images, made against its peer, on which a network may be fooled
GRID = 41  # points along each side of the unit square, for a 2-D toy's decision boundary

Pair = tuple[Tensor, Tensor]


def parts(spec: SplitRun) -> tuple[Pair, Pair, Pair]:
    """Images and true labels of a run's labelled set, its pool, and what it is scored on."""
    x, y, x_test, y_test = data.load(spec.data)
    labelled, rest = data.split(y, spec.labelled, seed=spec.seed)
    pool, held = rest[: spec.pool], rest[-catalogue.DATA[spec.data].validation :]
    return (x[labelled], y[labelled]), (x[pool], y[pool]), (x[held], y[held]) if spec.tuning else (x_test, y_test)


def _training(spec: SplitRun, shared: type[Settings]) -> dict[str, Any]:
    entry = catalogue.DATA[spec.data]
    augment = ShiftFlip(spec.shift, entry.flip) if entry.size else None
    return spec.settings(shared) | {"seed": spec.seed, "augment": augment, "fast": entry.size > 0}


def _status(predictions: Tensor, y: Tensor) -> str:
    return "collapsed" if evaluate.collapsed(predictions, y) else "ok"


def _boundaries(spec: SplitRun, *networks: nn.Module | None) -> dict[str, list[float]]:
    """For a 2-D toy, all that its picture needs: the points, and each network's output on a grid."""
    if catalogue.DATA[spec.data].size:
        return {}
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, GRID)] * 2)
    shares = [evaluate.predict(network, grid).softmax(1)[:, 1] for network in networks if network is not None]
    (x, y), (x_pool, _), _ = parts(spec)
    picture = {f"boundary{i}": (100 * share).round().long() for i, share in enumerate(shares, 1)} | {"labelled_y": y}
    for name, points in (("labelled", x), ("pool", x_pool[:300])):
        picture |= {f"{name}_x{i}": column.double().round(decimals=3) for i, column in enumerate(points.T, 1)}
    return {name: column.tolist() for name, column in picture.items()}


def _annotation(spec: Annotator, x: Tensor, y: Tensor, x_pool: Tensor, x_test: Tensor) -> annotators.Annotation:
    if isinstance(spec.method, given.Given):
        return spec.method.of(data.split(data.load(spec.data).y_train, spec.labelled, seed=spec.seed)[1][: spec.pool])
    result = annotators.annotate(
        spec.method,
        x,
        y,
        x_pool,
        model=partial(networks.build, spec),
        x_monitor=x_test[:MONITOR],
        measure_every=math.ceil(spec.updates / 25),
        **_training(spec, annotators.Training),
    )
    if not isinstance(result, annotators.Annotation):
        raise ValueError(f"{spec.name}'s label() must return an Annotation, such as task.annotation(f, curves)")
    classes, p = catalogue.DATA[spec.data].classes, result.probabilities.detach().float().cpu()
    labels = tensors.labels(result.labels, spec.pool, classes, f"{spec.name}'s labels").cpu()
    if p.ndim != 2 or len(p) != spec.pool or p.shape[1] > classes or not given.sum_to_one(p).all():
        raise ValueError(f"{spec.name}'s probabilities must be {spec.pool}×{classes}, each row summing to 1")
    return replace(result, labels=labels, probabilities=F.pad(p, (0, classes - p.shape[1])))


def _annotator(spec: Annotator, store: Store) -> Record:
    (x, y), (x_pool, y_pool), (x_test, y_test) = parts(spec)
    result = _annotation(spec, x, y, x_pool, x_test)
    each, boundaries = {"accuracy": result.labels == y_pool}, _boundaries(spec, result.model, result.peer)
    if result.model is not None:
        logits = evaluate.predict(result.model.to(hardware.default_device()), x_test)
        each["test_accuracy"] = logits.argmax(1) == y_test
    metrics = {name: evaluate.share(right) for name, right in each.items()} | {"images": len(y_pool)}
    if result.model is not None and result.peer is not None:
        peer = evaluate.predict(result.peer.to(hardware.default_device()), x_test[:MONITOR])
        each["total_variation"] = losses.total_variation(logits[:MONITOR], peer)
        if spec.tuning:
            meant = attacks.fgsm(result.peer, tensors.pixels(x_test), y_test, eps=TRANSFER)
            each["fooled"] = evaluate.predict(result.model, meant).argmax(1) != logits.argmax(1)
            metrics["fooled"] = evaluate.share(each["fooled"])
    outcomes.save(store, spec, each)
    artefacts.save_labels(store, spec, result.labels, result.probabilities)
    return {"status": _status(result.labels, y_pool), "metrics": metrics, "curves": result.curves | boundaries}


def _robust(spec: Robust, store: Store) -> Record:
    (x, y), (x_pool, y_pool), (x_test, y_test) = parts(spec)
    classes = catalogue.DATA[spec.data].classes
    labels = data.corrupt(y_pool, spec.label_accuracy, classes, seed=spec.seed)
    if spec.labels:
        labels, probabilities = artefacts.load_labels(store, spec.labels)
    targets = torch.cat([torch.eye(classes)[y], probabilities] if spec.soft else [y, labels])
    with seeds.seeded(spec.seed, "network"):
        model = networks.build(spec).to(hardware.default_device())
    trained = trainers.adversarial(
        model,
        torch.cat([x, x_pool]),
        targets,
        labelled=len(x),
        method=spec.method,
        eps=spec.eps,
        **_training(spec, trainers.Training),
    )
    predictions = evaluate.predict(model, x_test).argmax(1)
    outcomes.save(store, spec, {"accuracy": predictions == y_test})
    metrics = {
        "accuracy": evaluate.share(predictions == y_test),
        "images": len(y_test),
        "overfitted": trained.overfitted,
    }
    if spec.pool:
        metrics["label_accuracy"] = evaluate.share(labels == y_pool)
    weights.save(store.path(spec, WEIGHTS), weights.of(model))
    return {
        "status": _status(predictions, y_test),
        "metrics": metrics,
        "curves": trained.curves | _boundaries(spec, model),
    }


def _evaluation(spec: Evaluation, store: Store) -> Record:
    model = artefacts.load_model(store, spec.model).to(hardware.default_device())
    x, y = (tensor[: spec.images] for tensor in parts(spec.model)[2])
    each = evaluate.robust_images(
        model, x, y, eps=spec.eps, attack=spec.attack, step_size=spec.step_size or None, seed=spec.seed
    )
    outcomes.save(store, spec, {"accuracy": each})
    robust = evaluate.share(each)
    metrics = {"accuracy": robust, "images": robust.images, "interval": robust.interval}
    return {"status": (store.record(spec.model) or {})["status"], "metrics": metrics, "curves": {}}


def _mining(spec: Mining, store: Store) -> Record:
    entry, (x, y, x_test, y_test) = catalogue.DATA[spec.data], data.load(spec.data)
    if spec.labels:
        x, truth = (tensor[: spec.images] for tensor in parts(spec.labels)[1])
        y = artefacts.load_labels(store, spec.labels)[0][: spec.images]
    else:
        chosen, _ = data.split(y, spec.images, seed=spec.seed)
        x, y, truth = x[chosen], y[chosen], y[chosen]
    # The network takes squares. A constant margin changes no distance, so the certificates hold without it.
    margin = (0, entry.size - entry.shape[2], 0, entry.size - entry.shape[1])
    x, x_test = F.pad(x, margin, value=128), F.pad(x_test, margin, value=128)
    model = models.aol_mlp(entry.classes, spec.width, spec.depth, size=entry.size).to(hardware.default_device())
    trained = trainers.lipschitz(model, x, y, seed=spec.seed, **spec.settings(trainers.Sampling))
    assert trained.draws is not None
    draws = trained.draws.double() / spec.epochs
    each: dict[str, Tensor] = {}
    curves = {name: curve[:: math.ceil(spec.epochs / 32)] for name, curve in trained.curves.items()}
    curves["radius"] = [i / 20 for i in range(31)]
    curves["draws"] = draws.quantile(torch.linspace(0, 1, 51, dtype=torch.float64)).tolist()
    for name, images, labels in (("train", x, y), ("test", x_test, y_test)):
        radii = evaluate.certified_radii(model, images, labels)
        each |= {f"{name}_cra_{key}": radii > r for key, r in catalogue.RADII.items()}
        curves[f"{name}_cra"] = [evaluate.share(radii > r) for r in curves["radius"]]
    outcomes.save(store, spec, each)
    metrics: dict[str, float] = {name: evaluate.share(certified) for name, certified in each.items()}
    metrics |= {"images": len(y_test), "accuracy": curves["test_cra"][0]}
    if (wrong := y != truth).any():
        metrics |= {"wrong_labels": evaluate.share(wrong), "wrong_draws": float(draws[wrong].sum() / draws.sum())}
    return {"status": _status(evaluate.predict(model, x_test).argmax(1), y_test), "metrics": metrics, "curves": curves}


def compute(spec: Spec, store: Store) -> Record:
    """Carry out one run whose parent has finished. Returns its status, metrics and curves."""
    kinds: dict[str, Any] = {"annotator": _annotator, "robust": _robust, "evaluation": _evaluation, "mining": _mining}
    additions.require(spec.uses)
    with additions.running():
        record: Record = kinds[spec.kind](spec, store)
    record["curves"] = {name: [round(value, 5) for value in curve] for name, curve in record["curves"].items()}
    return record
