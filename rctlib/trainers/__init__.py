"""Trainers: adversarial training with one of several losses, and Lipschitz training with hard mining."""

from rctlib.trainers.madry import Fast, Madry
from rctlib.trainers.method import Method, Threat, Trained
from rctlib.trainers.mining import Sampling, lipschitz
from rctlib.trainers.recipe import Speedrun, network_for, speedrun
from rctlib.trainers.robust import Training, adversarial
from rctlib.trainers.trades import Trades

__all__ = ["adversarial", "lipschitz", "Method", "Sampling", "Threat", "Trained", "Training", "Fast", "Madry", "Trades"]
__all__ += ["Speedrun", "network_for", "speedrun"]
