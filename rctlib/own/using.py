"""Put a saved model to work: on new images, or outside PyTorch."""

import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from rctlib import evaluate
from rctlib.own import saved, sources
from rctlib.own.framing import Framing
from rctlib.support import files, hardware, progress, tensors, weights

BLOCK = 256


def preprocess(folder: Path | str, images: Any) -> Tensor:
    """Images as the model saved in `folder` was trained on them: N×C×H×W, in [0, 1].

    `images` is a file, a folder, a list of files or PIL images, a batch, a data set or a loader.
    """
    source, frame = sources.items(images), Framing.of(saved.describe(folder))
    frame.fill(x := frame.empty(len(source)), source)
    return tensors.pixels(x)


def predict(folder: Path | str, images: Any, model: nn.Module | None = None) -> pd.DataFrame:
    """The `path`, `label` and `confidence` of each image, by the model saved in `folder`.

    `images` is as for `preprocess`, and `model` as for `load`. Images that are not files have their position as `path`.
    """
    source, classes, blocks = sources.items(images), saved.describe(folder)["classes"], []
    if not len(source):
        raise ValueError(
            f"there are no images in {images}" if isinstance(images, Path | str) else "there are no images"
        )
    network = saved.load(folder, model)
    network = network.to(hardware.default_device()) if model is None else network
    with progress.resumable("Predicting", math.ceil(len(source) / BLOCK), None) as steps:
        for step in steps:
            block = source.take(range(len(source))[step * BLOCK : (step + 1) * BLOCK])
            blocks.append(evaluate.predict(network, preprocess(folder, block)).float().softmax(1))
    confidence, best = torch.cat(blocks).max(1)
    labels = [classes[i] for i in best.tolist()]
    return pd.DataFrame({"path": source.names or range(len(source)), "label": labels, "confidence": confidence.numpy()})


def export(folder: Path | str, out: Path | str, model: nn.Module | None = None, *, force: bool = False) -> None:
    """Write the model saved in `folder` as one ONNX file, from `images` as `preprocess` gives them to `logits`.

    Its metadata holds the classes and the preprocessing, each as JSON. `model` is as for `load`.
    """
    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise ImportError('export is an optional extra: pip install ".[onnx]" in a clone') from error
    description, network = saved.describe(folder), weights.unwrapped(saved.load(folder, model))
    frame = Framing.of(description)
    example = torch.zeros(2, frame.channels, *frame.size, device=hardware.device_of(network, torch.device("cpu")))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with files.claim(Path(out), force), warnings.catch_warnings(action="ignore"):
        names: dict[str, Any] = {"input_names": ["images"], "output_names": ["logits"]}
        program = torch.onnx.export(network, (example,), dynamic_shapes=({0: "batch"},), verbose=False, **names)
        assert program is not None
        notes = {"classes": description["classes"], "eps": description["eps"], **vars(frame)}
        program.model.metadata_props.update({name: json.dumps(value) for name, value in notes.items()})
        files.write(Path(out), program.model_proto.SerializeToString())
