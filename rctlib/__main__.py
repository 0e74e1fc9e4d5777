"""`python -m rctlib` is the `rct` command."""

from rctlib.cli import main

if __name__ == "__main__":
    main()
