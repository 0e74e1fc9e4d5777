"""What the machine offers."""

import ctypes
import platform
from functools import cache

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
