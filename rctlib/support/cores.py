"""The CPU's cores. This is needed before PyTorch is imported."""

import os


def count() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share() -> None:
    """Let PyTorch's idle threads sleep. When they spin, one other busy process slows training many times over."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
