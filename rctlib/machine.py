"""What can be said of the machine, and set on it, before PyTorch is imported."""

import os
import shutil


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def device() -> str:
    """`"cuda"` if there seems to be an NVIDIA GPU. It only sets defaults; PyTorch has the last word."""
    return "cuda" if shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != "" else "cpu"


def share_cores() -> None:
    """Let PyTorch's idle threads sleep. When they spin, one other busy process slows training many times over."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
