"""Models, attacks, annotators and trainers for robust learning with unlabelled data."""

__version__ = "0.1.0"
