"""Features of images from a frozen Hugging Face model, cached image by image."""

import hashlib
import inspect
import uuid
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib.support import files, hardware, progress, tensors, weights

BLOCK = 64  # images in a step
SHARD = 512  # images in a cache file


def _encoder(backbone: str, size: int, device: torch.device) -> tuple[Callable[[Tensor], Tensor], str]:
    """A function from images to features, and a name for it that changes whenever it does."""
    try:
        import transformers
    except ImportError as error:
        raise ImportError(
            'the pretrained annotator is an optional extra: pip install ".[pretrained]" in a clone'
        ) from error
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(backbone, use_safetensors=True, dtype=torch.float32).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(backbone)
    mean, std = (torch.tensor(v, device=device).view(-1, 1, 1) for v in (processor.image_mean, processor.image_std))
    # DINOv2 takes any multiple of 14 pixels, and 154 costs under half of 224.
    side = 154 if model.config.model_type == "dinov2" and size <= 154 else 224
    extra = {key: True for key in ["interpolate_pos_encoding"] if key in inspect.signature(model.forward).parameters}
    # A classifier's checkpoint has no weights for ViT's pooler, which would then be random.
    if hasattr(getattr(model, "pooler", None), "dense"):
        model.pooler = None
    name = f"{weights.checksum(model.state_dict(), f'{mean.tolist()}{std.tolist()}')}-{side}"
    dtype = torch.bfloat16 if hardware.has_bf16(device) else torch.float32
    model.to(device, dtype)

    @torch.no_grad()
    def encode(x: Tensor) -> Tensor:
        x = F.interpolate(tensors.pixels(x.to(device)), (side, side), mode="bicubic", antialias=size > side).clamp(0, 1)
        output = model(pixel_values=((x - mean) / std).to(dtype), **extra)
        pooled: Tensor = output.last_hidden_state[:, 0] if output.get("pooler_output") is None else output.pooler_output
        return F.normalize(pooled.flatten(1).float()).half().cpu()

    return encode, name


def extract(parts: list[Tensor], backbone: str, device: torch.device) -> list[Tensor]:
    """Unit-length fp16 features for each batch of images. Only images not seen before are computed."""
    hardware.keep_freed_memory()
    encode, name = _encoder(backbone, max(parts[0].shape[2:]), device)
    images = [image for part in parts for image in part.cpu().numpy()]
    digests = (hashlib.blake2b(str(image.shape).encode() + image.tobytes(), digest_size=7) for image in images)
    keys = [int(digest.hexdigest(), 16) for digest in digests]
    row = {key: i for i, key in enumerate(keys)}  # equal images share a row
    out = torch.zeros(len(keys), encode(parts[0][:1]).shape[1], dtype=torch.float16)
    todo, folder = dict(row), files.runs_folder() / "features" / name
    for path in sorted(folder.glob("*.safetensors")):
        try:
            shard, _ = weights.load(path)
        except ValueError as error:
            files.set_aside(path, error, files.runs_folder())
            continue
        hits = [(i, todo.pop(key)) for i, key in enumerate(shard["keys"].tolist()) if key in todo]
        out[[target for _, target in hits]] = shard["features"][[source for source, _ in hits]]

    rows, saved, done = list(todo.values()), 0, 0

    def flush() -> int:
        if fresh := rows[saved:done]:
            shard = {"keys": torch.tensor([keys[i] for i in fresh]), "features": out[fresh]}
            weights.save(folder / f"{uuid.uuid4().hex}.safetensors", shard)
        return done

    try:
        # The cache is this loop's checkpoint, so the loop has no state of its own.
        with progress.resumable("Extracting features", -(-len(rows) // BLOCK), None) as steps:
            for _ in steps:
                block = rows[done : done + BLOCK]
                out[block] = encode(torch.stack([tensors.pixels(torch.from_numpy(images[i])) for i in block]))
                done += len(block)
                if done - saved >= SHARD:
                    saved = flush()
    finally:
        flush()
    if len(row) < len(keys):
        out = out[[row[key] for key in keys]]
    return list(out.split([len(part) for part in parts]))
