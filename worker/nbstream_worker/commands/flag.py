"""`nbstream flag`."""

import click


@click.command()
def flag() -> None:
    """Label a scored message by its origin."""
