"""Clean, robust and certified accuracy, of our networks and of anyone's."""

from rctlib.evaluate.certificates import certified_accuracy, certified_radii
from rctlib.evaluate.robust import (
    Verdicts,
    accuracy_curve,
    robust_accuracy,
    robust_images,
    verdicts,
    verdicts_by_radius,
)
from rctlib.evaluate.scores import accuracy, collapsed, predict, share

__all__ = [
    "Verdicts",
    "accuracy",
    "accuracy_curve",
    "certified_accuracy",
    "certified_radii",
    "collapsed",
    "predict",
    "robust_accuracy",
    "robust_images",
    "share",
    "verdicts",
    "verdicts_by_radius",
]
