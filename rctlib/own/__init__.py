"""From your own images, a few of them labelled, to a robust model."""

from rctlib.own.pipeline import label, train
from rctlib.own.sample import practice
from rctlib.own.saved import load
from rctlib.own.using import export, predict, preprocess

__all__ = ["export", "label", "load", "practice", "predict", "preprocess", "train"]
