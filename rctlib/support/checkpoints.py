"""Save the state of long loops, so that they can pause and resume."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rctlib.support import files, weights


class Paused(Exception):
    """The work stopped on request. Its checkpoint is saved."""


class Job:
    """Work that can stop and go on later.

    Inside `with Job(folder):`, the n-th long loop keeps its state in `folder/n.safetensors`,
    so the same calls with the same arguments go on where they stopped. Between steps,
    `stop` is asked whether to pause rather than work for so many more seconds.

    `basis` names what the work starts from. A checkpoint with another is not resumed, nor, unless
    `unnamed`, one with none.
    """

    def __init__(
        self,
        folder: Path,
        stop: Callable[[float], bool] = lambda _: False,
        basis: str | None = None,
        unnamed: bool = True,
    ) -> None:
        self.folder, self.stop, self.basis, self.unnamed = folder, stop, basis, unnamed
        self.every = float(os.environ.get("RCT_CHECKPOINT_SECONDS", 30))
        self.loops, self.earlier, self.saving = 0, 0.0, 0.0
        self.started = self.saved = time.monotonic()

    def __enter__(self) -> "Job":
        self.token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self.token)

    @property
    def seconds(self) -> float:
        """Time spent on the job, earlier attempts included."""
        return self.earlier + time.monotonic() - self.started

    def steps(
        self, total: int, state: Mapping[str, Tensor] | None, notes: dict[str, Any], interrupted: Callable[[], bool]
    ) -> Iterator[int]:
        """Yield the steps still to do, saving between them. Once `interrupted`, save and raise `KeyboardInterrupt`."""
        self.loops += 1
        path = self.folder / f"{self.loops}.safetensors"
        start = self.restore(path, state, notes) if state is not None and path.exists() else 0
        longest = 0.0
        for step in range(start, total):
            began = time.monotonic()
            yield step
            longest = max(longest, time.monotonic() - began)
            halt = interrupted()
            stop = halt or self.stop(1.5 * longest + self.saving)
            if state is not None and (stop or step + 1 == total or time.monotonic() - self.saved >= self.every):
                began = time.monotonic()
                weights.save(
                    path, state, {"done": step + 1, "seconds": self.seconds, "notes": notes, "basis": self.basis}
                )
                self.saved = time.monotonic()
                self.saving = max(self.saving, self.saved - began)
            if stop:
                raise KeyboardInterrupt if halt else Paused

    def restore(self, path: Path, state: Mapping[str, Tensor], notes: dict[str, Any]) -> int:
        """Fill `state` and `notes` from a checkpoint, and return the number of steps done."""
        try:
            tensors, saved = weights.load(path)
            if {k: v.shape for k, v in tensors.items()} != {k: v.shape for k, v in state.items()}:
                raise files.Unreadable("it holds other tensors than this run")
        except ValueError as error:
            files.set_aside(path, error, self.folder.parent.parent)
            return 0
        if not (saved["basis"] == self.basis if "basis" in saved else self.unnamed):
            return 0
        with torch.no_grad():
            for name, tensor in state.items():
                tensor.copy_(tensors[name])
        notes.update(saved["notes"])
        self.earlier = max(self.earlier, saved["seconds"])
        return int(saved["done"])


current: ContextVar[Job | None] = ContextVar("job", default=None)
