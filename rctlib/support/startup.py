"""Start and end sooner, in the processes that are ours alone: `rct`, and the workers and kernels that it starts."""

import gc
import os
import sys

OURS = "_RCT_PROCESS"  # in the environment of such a process
USERS = "rct_with_"  # begins the name of each module that `--with` loads


def hurry() -> None:
    """Call this before the large imports. Child processes follow once they import `rctlib`."""
    os.environ[OURS] = "1"
    # A full collection walks all that PyTorch has made, and frees none of it. The imports would set off several.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    # nbformat's jsonschema takes two seconds to build this optional grammar, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def leave() -> None:
    """Call this last. It spares the exit a second of collections, unless a user's open files may depend on them."""
    if not any(name.startswith(USERS) for name in list(sys.modules)):
        gc.freeze()


def follow_parent() -> None:
    """Hurry if `rct` started this process. A user's own program keeps Python's settings."""
    if OURS in os.environ:
        hurry()
