"""Load a frozen Hugging Face model as a function from images to features, or say why it cannot be one.

No family of models is listed. Each checkpoint is tried on a few images, and is taken if its features
are repeatable, tell the images apart, and owe nothing to weights that the checkpoint lacks.
"""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import catalogue
from rctlib.support import hardware, seeds, tensors, weights

Inputs = Mapping[str, Tensor]
# DINOv2 takes any multiple of 14 pixels. These sides, for thumbnails and for photographs, cost 45% and 65% of 224.
SIDES = (154, 182)
PIXELS = 64 * 154**2  # in a batch, whatever the size of the images
ELSEWHERE = "or download the model elsewhere and give its folder as the backbone"
DENIED = f"Accept the model's terms on its page and log in with `hf auth login`, {ELSEWHERE}"
ADVICE = {
    401: f"Check the name. If the model is private or gated, log in with `hf auth login`, {ELSEWHERE}",
    403: f"{DENIED}. A proxy that blocks the hub answers in the same way",
    404: "There is no such model or folder. Check the name, which has the form owner/model",
    429: f"It is limiting your requests. Wait a few minutes, log in with `hf auth login` for more, {ELSEWHERE}",
}


@dataclass(frozen=True)
class Backbone:
    """`prepare` turns a C×H×W image into a batch of one, and `encode` several into unit-length features."""

    name: str  # changes whenever the features do
    prepare: Callable[[Tensor], Inputs]
    encode: Callable[[list[Inputs]], list[Tensor]]


def _refusal(backbone: str, reason: str) -> ValueError:
    return ValueError(
        f"the backbone {backbone} cannot be used: {reason}. Name an image model, such as {catalogue.BACKBONE}"
    )


@contextmanager
def _explained(backbone: str) -> Iterator[None]:
    """Turn a failure of the hub, or of a model that is not made for this, into an error that says what to do."""
    import transformers
    from huggingface_hub.errors import LocalEntryNotFoundError

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which are not needed
    try:
        yield
    except Exception as error:  # other people's models raise anything
        chain: list[BaseException] = [error]
        while cause := chain[-1].__cause__:
            chain.append(cause)
        for status in filter(None, (getattr(getattr(e, "response", None), "status_code", None) for e in chain)):
            advice = ADVICE.get(status, f"Try again later, {ELSEWHERE}")
            raise OSError(f"the hub answered {status} for the backbone {backbone}. {advice}") from error
        if any(isinstance(e, LocalEntryNotFoundError) for e in chain):
            raise OSError(
                f"the backbone {backbone} is not on this machine, and the hub cannot be reached. Go online once, "
                f"with HF_HUB_OFFLINE unset, {ELSEWHERE}. The fixmatch annotator needs no download"
            ) from error
        raise _refusal(backbone, (" ".join(str(error).split()) or repr(error))[:300].rstrip(".")) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def _preparation(model: Any, processor: Any, size: int) -> tuple[Callable[[Tensor], Inputs], str, int]:
    """How an image is shown to the model, that in words, and the side if it is not the processor's own."""

    def processed(image: Tensor) -> Inputs:
        image = (tensors.pixels(image) * 255).round().byte().expand(3, -1, -1)
        return dict(processor(images=[image], return_tensors="pt"))

    if not model.config.model_type.startswith("dinov2"):
        return processed, f"{model.config.model_type}{processor.to_json_string()}", 0
    mean, std = (torch.tensor(v).view(-1, 1, 1) for v in (processor.image_mean, processor.image_std))
    side = SIDES[size > SIDES[0]]

    def resized(image: Tensor) -> Inputs:
        x = F.interpolate(tensors.pixels(image[None]), (side, side), mode="bicubic", antialias=max(image.shape) > side)
        return {"pixel_values": (x.clamp(0, 1) - mean) / std}

    return resized, f"{mean.tolist()}{std.tolist()}", side


def _summaries(output: Any, class_token: bool) -> Iterator[Tensor]:
    """The ways to get one vector for each image from a model's output, best first."""
    if output.get("pooler_output") is not None:
        yield output.pooler_output.flatten(1)
    hidden = output.get("last_hidden_state")
    if hidden is not None and hidden.ndim == 3:
        yield hidden[:, 0] if class_token else hidden.mean(1)
    elif hidden is not None:  # a square map, with its channels first or last
        yield hidden.mean((2, 3) if hidden.shape[2] == hidden.shape[3] else (1, 2))


def load(backbone: str, size: int, device: torch.device) -> Backbone:
    """The model of a name on the hub or of a folder, for images of about `size` pixels a side.

    No code of the checkpoint's own is run, and only safetensors are read.
    """
    try:
        import transformers
    except ImportError as error:
        raise ImportError(
            'the pretrained annotator is an optional extra: pip install ".[pretrained]" in a clone'
        ) from error
    transformers.logging.disable_progress_bar()
    with _explained(backbone), seeds.seeded("backbone", device=device):
        config = transformers.AutoConfig.from_pretrained(backbone, trust_remote_code=False)
        family = transformers.MODEL_MAPPING.get(type(config), None)
        method = "get_image_features" if hasattr(family, "get_image_features") else "forward"
        takes = inspect.signature(getattr(family, method)).parameters if hasattr(family, method) else ()
        if config.is_encoder_decoder or (family is not None and takes and "pixel_values" not in takes):
            raise ValueError(f"it is a {config.model_type} model, which does not turn an image alone into features")
        if hasattr(config, "mask_ratio"):  # an autoencoder would hide most of the image
            config.mask_ratio = 0.0
        model, found = transformers.AutoModel.from_pretrained(
            backbone,
            config=config,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
        )
        processor = transformers.AutoImageProcessor.from_pretrained(backbone, trust_remote_code=False)
        return _tried(model.eval(), method, processor, sorted(found["missing_keys"]), size, device)


def _tried(model: Any, method: str, processor: Any, missing: list[str], size: int, device: torch.device) -> Backbone:
    state = model.state_dict()
    for key in missing:  # random at present; now they spoil every output that depends on them
        if state[key].is_floating_point():
            state[key].fill_(math.nan)
    class_token = any("cls_token" in key or "class_embedding" in key for key in state)
    prepare, settings, side = _preparation(model, processor, size)
    name = f"{weights.checksum(state, settings)}-{side}"

    @torch.no_grad()
    def summaries(batch: list[Inputs]) -> list[Tensor]:
        given = {key: torch.cat([inputs[key] for inputs in batch]).to(device) for key in batch[0]}
        given["pixel_values"] = given["pixel_values"].to(model.dtype)
        with seeds.seeded("backbone", device=device):  # an autoencoder shuffles its patches, even to hide none
            return [F.normalize(z.float()).cpu() for z in _summaries(getattr(model, method)(**given), class_token)]

    model.to(device)
    first, second = (prepare(F.interpolate(torch.rand(1, 3, n, n), 64)[0]) for n in (2, 8))
    trial = summaries([first, second, first])
    sound = [i for i, z in enumerate(trial) if z.isfinite().all()]
    if not sound:
        lacks = f"its checkpoint lacks {len(missing)} weight(s), such as {missing[0]}" if missing else None
        raise ValueError(lacks or "it gives no usable features")
    z = trial[sound[0]]
    if len(z) != 3 or not (z[0] - z[2]).norm() < 0.01 * (z[0] - z[1]).norm():
        raise ValueError("its features are random, or the same for every image")
    model.to(torch.bfloat16 if hardware.has_bf16(device) else torch.float32)

    def encode(images: list[Inputs]) -> list[Tensor]:
        features: list[Tensor] = []
        for shape, group in itertools.groupby(images, lambda inputs: inputs["pixel_values"].shape):
            while batch := list(itertools.islice(group, max(1, 3 * PIXELS // shape.numel()))):
                features.extend(summaries(batch)[sound[0]].half())
        return features

    return Backbone(name, prepare, encode)
