"""The `rct` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import sys

import typer

from rctlib.cli import book, own, runs
from rctlib.support import cores, startup, terminal

app = typer.Typer(
    help="Reproduce robust co-training and hard mining, or train a robust model on your own images. "
    "RCT_DATA names the data folder and RCT_RUNS your store of runs.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for topic in (book, runs, own):
    app.add_typer(topic.app)


def main() -> None:
    """Run the command. A fault in the input ends it with one line and status 1."""
    cores.share()
    terminal.tolerate()
    startup.hurry()
    try:
        app(prog_name="rct")
    except (ValueError, OSError, ImportError, ArithmeticError) as error:
        sys.exit(f"rct: {error}")
    finally:
        startup.leave()
