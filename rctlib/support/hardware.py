"""What the machine offers."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import nn


def default_device() -> torch.device:
    """CUDA when present, otherwise the CPU."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def device_of(model: nn.Module, otherwise: torch.device) -> torch.device:
    """Where the model's weights are."""
    return next((tensor.device for tensor in (*model.parameters(), *model.buffers())), otherwise)


@cache
def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs natively. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def gpu_memory(device: torch.device) -> int:
    """The bytes of a CUDA card; 0 for any other device."""
    return int(torch.cuda.get_device_properties(device).total_memory) if device.type == "cuda" else 0


@contextmanager
def full_precision() -> Iterator[None]:
    """Inside the block, fp32 products and convolutions are true fp32, not TF32 or bf16."""
    b: Any = torch.backends
    leaves = (b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul, b.mkldnn.conv, b.mkldnn.rnn)
    older = "highest"
    with suppress(RuntimeError):  # PyTorch refuses to say, once its newer settings contradict it
        older = torch.get_float32_matmul_precision()
    with ExitStack() as restore:
        if older != "highest":  # it sets both kinds of product, and must not contradict them
            for level in (b.cuda.matmul, b.mkldnn.matmul):
                restore.callback(setattr, level, "fp32_precision", level.fp32_precision)
            restore.callback(torch.set_float32_matmul_precision, older)
            torch.set_float32_matmul_precision("highest")
        # Parents first, so that a setting which only follows its parent is not pinned by being restored.
        for level in (b, b.cudnn, *leaves):
            if level.fp32_precision != "ieee":
                restore.callback(setattr, level, "fp32_precision", level.fp32_precision)
                level.fp32_precision = "ieee"
        yield


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default each activation gets fresh pages from the kernel."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(m_trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(m_mmap_threshold, 2**27)


def describe() -> dict[str, str | int]:
    """The default device, in words for a record."""
    device = default_device()
    cuda = device.type == "cuda"
    name = torch.cuda.get_device_name(device) if cuda else torch.cpu.get_capabilities().get("cpu_name")
    return {
        "device": device.type,
        "name": name or platform.machine(),
        "threads": torch.get_num_threads(),
        "precision": "bf16" if has_bf16(device) else "fp32",
    }
