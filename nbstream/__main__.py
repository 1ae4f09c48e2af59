"""`python -m nbstream` is the `nbstream` command."""

from nbstream.cli import main

if __name__ == "__main__":
    main(prog_name="nbstream")
