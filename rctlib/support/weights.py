"""Tensors on disk: safetensors with a format version, a checksum and notes in JSON."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from rctlib.support import files


def checksum(tensors: Mapping[str, Tensor], notes: str = "") -> str:
    """CRC-32 of names, shapes and values."""
    total = zlib.crc32(notes.encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode(), total)
        for block in tensor.detach().split(4096) if tensor.ndim else [tensor.detach()]:
            total = zlib.crc32(block.cpu().contiguous().view(-1).view(torch.uint8).numpy().data, total)
    return f"{total:08x}"


def save(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any] | None = None) -> None:
    """Write tensors from any device, whole or not at all."""
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    text = json.dumps(notes or {})
    header = {"rct_format": str(files.FORMAT), "notes": text, "checksum": checksum(plain, text)}
    files.write(path, safetensors.torch.save(plain, header))


def load(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read what `save` wrote, on the CPU. Raises `files.Unreadable`. Executes no code."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            files.check_format(int(header["rct_format"]))
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        if checksum(tensors, header["notes"]) != header["checksum"]:
            raise files.Unreadable("its checksum is wrong")
    except (safetensors.SafetensorError, KeyError) as error:
        raise files.Unreadable(f"it is damaged ({error})") from error
    return tensors, json.loads(header["notes"])


def _inner(module: nn.Module) -> str | None:
    """The attribute in which a wrapper keeps the module that it stands for."""
    parallel = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return "module" if parallel else "_orig_mod" if "_orig_mod" in module._modules else None


def unwrapped(model: nn.Module) -> nn.Module:
    """The module inside any layers of `torch.compile` and `DataParallel`."""
    while name := _inner(model):
        model = model.get_submodule(name)
    return model


def _plain_names(model: nn.Module) -> dict[str, str]:
    """Each name in the model's state, as it would be with no wrapper at any depth."""
    modules = model.named_modules(remove_duplicate=False)
    wrappers = {f"{path}.{name}".lstrip(".") for path, module in modules if (name := _inner(module))}
    names = {name: name.split(".") for name in model.state_dict()}
    return {
        name: ".".join(part for i, part in enumerate(parts) if ".".join(parts[: i + 1]) not in wrappers)
        for name, parts in names.items()
    }


def of(model: nn.Module) -> dict[str, Tensor]:
    """The model's state, without the prefixes of `torch.compile` and `DataParallel`."""
    plain = _plain_names(model)
    return {plain[name]: tensor for name, tensor in model.state_dict().items()}


def restore(model: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load what `of` gave into the same module, however either was wrapped."""
    wrapped = {plain: name for name, plain in _plain_names(model).items()}
    model.load_state_dict({wrapped.get(name, name): tensor for name, tensor in state.items()})
