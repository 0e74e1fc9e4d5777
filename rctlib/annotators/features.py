"""Features of images from a frozen Hugging Face model, streamed, and cached image by image."""

import hashlib
import itertools
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from rctlib.annotators import backbones
from rctlib.support import cores, files, hardware, progress, weights

BLOCK = 64  # images in a step
SHARD = 512  # images in a cache file


def _cached(folder: Path) -> dict[int, Tensor]:
    known: dict[int, Tensor] = {}
    for path in sorted(folder.glob("*.safetensors")):
        try:
            shard, _ = weights.load(path)
            known.update(zip(shard["keys"].tolist(), shard["features"], strict=True))
        except ValueError as error:
            files.set_aside(path, error, files.runs_folder())
    return known


def extract(parts: Sequence[Tensor | Sequence[Tensor]], backbone: str, device: torch.device) -> list[Tensor]:
    """Unit-length fp16 features for each sequence of C×H×W images, which may differ in size.

    An image is taken from its sequence once, and is not kept. Only those not seen before are computed.
    """
    hardware.keep_freed_memory()
    places = [(part, i) for part in parts for i in range(len(part))]
    model = backbones.load(backbone, max(max(part[i].shape) for part, i in places[:8]), device)
    folder = files.runs_folder() / "features" / model.name
    known, unsaved, keys = _cached(folder), list[int](), list[int]()

    def read(number: int) -> tuple[int, backbones.Inputs | None]:
        part, i = places[number]
        image = part[i].cpu()
        digest = hashlib.blake2b(str(tuple(image.shape)).encode() + image.numpy().tobytes(), digest_size=7)
        key = int(digest.hexdigest(), 16)
        return key, None if key in known else model.prepare(image)

    def unseen(threads: ThreadPoolExecutor) -> Iterator[tuple[int, backbones.Inputs]]:
        asked = set[int]()
        for start in range(0, len(places), BLOCK):
            for key, inputs in threads.map(read, range(start, min(len(places), start + BLOCK))):
                keys.append(key)
                if inputs is not None and key not in asked:
                    asked.add(key)
                    yield key, inputs

    def flush() -> None:
        if unsaved:
            shard = {"keys": torch.tensor(unsaved), "features": torch.stack([known[key] for key in unsaved])}
            weights.save(folder / f"{uuid.uuid4().hex}.safetensors", shard)
            unsaved.clear()

    try:
        with (
            ThreadPoolExecutor(min(4, cores.count())) as threads,
            # The cache is this loop's checkpoint, so the loop has no state of its own.
            progress.resumable("Extracting features", len(places) // BLOCK + 1, None) as steps,
        ):
            stream = unseen(threads)
            for _ in steps:
                block = dict(itertools.islice(stream, BLOCK))
                known.update(zip(block, model.encode(list(block.values())), strict=True))
                unsaved += block
                if len(block) < BLOCK:
                    break
                if len(unsaved) >= SHARD:
                    flush()
    finally:
        flush()
    return list(torch.stack([known[key] for key in keys]).split([len(part) for part in parts]))
