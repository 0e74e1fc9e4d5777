"""From your own images, a few of them labelled, to a robust model."""

from rctlib.own.pipeline import label, train
from rctlib.own.saved import load

__all__ = ["label", "load", "train"]
