"""Models, attacks, annotators and trainers for robust learning with unlabelled data."""

from rctlib.support import interrupts, startup

__version__ = "0.1.0"

interrupts.spare_imports()
startup.follow_parent()
