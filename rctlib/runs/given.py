"""Labels that were made elsewhere, as annotators that only look them up."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from rctlib import catalogue
from rctlib.annotators import Annotation, Method, Task
from rctlib.support import files, weights
from rctlib.support.settings import one_of, option

# CRC-32 of each of CIFAR-10N's columns. Being pinned, they are not needed to find a record.
CROWD = {"majority": "1bcc803e", "one": "460bc80a", "worst": "96fbf086"}


def sum_to_one(rows: Tensor) -> Tensor:
    """Which rows are probabilities, allowing for a spreadsheet's two decimals."""
    return (rows >= 0).all(1) & ((rows.sum(1) - 1).abs() <= 0.051)


class Given(Method):
    """Labels for the training images of `data`. They go by an image's index, so they serve runs only."""

    trains = False
    data: ClassVar[str]

    def targets(self) -> Tensor:
        """Each training image's class, or a row of probabilities. −1, or a row of zeros, where there is none."""
        raise NotImplementedError

    def label(self, task: Task) -> Annotation:
        raise ValueError(f"{self.name} holds labels for {self.data}, and cannot label other images")

    def of(self, pool: Tensor) -> Annotation:
        """The labels of the training images with these indices."""
        rows = self.targets()[pool]
        if rows.ndim == 1:
            rows = F.one_hot(rows + 1, catalogue.DATA[self.data].classes + 1)[:, 1:].float()
        if absent := int((rows.sum(1) == 0).sum()):
            raise ValueError(f"{self.name} has no label for {absent:,} of the pool's {len(pool):,} images")
        return Annotation(self.name, rows.argmax(1), rows / rows.sum(1, keepdim=True), None, {})


@dataclass(frozen=True)
class Crowd(Given):
    """CIFAR-10N (Wei et al., 2022): the `"majority"` of three crowd workers, `"one"` of them, or the `"worst"`."""

    name = "crowd"
    data = "cifar10"
    workers: str = option(one_of(CROWD), "majority")

    def targets(self) -> Tensor:
        import pandas as pd

        path = files.data_folder() / "cifar-10n" / "labels.csv"
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing; the manual's page on extending says how to make it")
        column = pd.read_csv(path).get(self.workers)
        labels = torch.tensor(column.tolist() if column is not None and column.dtype == "int64" else [])
        if weights.checksum({"y": labels}) != CROWD[self.workers]:
            raise ValueError(f"the column {self.workers} of {path} is not CIFAR-10N's")
        return labels


def offered(method: type[Method], data: str) -> bool:
    """Whether an annotator belongs in a comparison on `data`. A user's labels do, on their own data set."""
    return not issubclass(method, Given) or (method.data == data and not method.ours())
