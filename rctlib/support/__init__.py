"""Files, progress, hardware, seeds and checks of values. Nothing here knows of a method."""
