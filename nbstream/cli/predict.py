"""`nbstream predict`."""

import sys
from dataclasses import replace

import click

from nbstream.cli import files, options
from nbstream.cli.terminal import describe, plural, progress, say, write_json
from nbstream.core.records import Record
from nbstream.core.results import Prediction
from nbstream.core.scoring import Scoring
from nbstream.errors import BadFile
from nbstream.model.model import Model
from nbstream.readers import BadRow, Inputs, ReadOptions
from nbstream.stores.base import Store


@click.command()
@click.argument("names", metavar="[FILE]...", nargs=-1)
@options.option("--text", help="Score this text.")
@options.store
@options.scoring
@files.reading
@options.as_json
def predict(
    names: tuple[str, ...],
    text: str | None,
    store: Store,
    scoring: Scoring,
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Score messages from files, standard input or --text. Their labels are ignored."""
    if text is None and not names and sys.stdin.isatty():
        raise click.UsageError("give a FILE or --text, or pipe messages in")
    model = Model(store, scoring=scoring)
    model.require()
    if text is not None:
        _write(model.predict([Record(text=text)]), as_json)
        if not names:
            return

    bad = 0
    with (
        Inputs(names or ["-"], replace(reading, need="content")) as inputs,
        progress("Scoring", hidden=sys.stdout.isatty()) as update,
    ):
        for batch in files.batches(inputs.read(update)):
            _write(model.predict([row for row in batch if isinstance(row, Record)]), as_json)
            for row in batch:
                if isinstance(row, BadRow):
                    bad += 1
                    say(str(row))
    if bad:
        raise BadFile(f"{plural(bad, 'bad row')} got no prediction; all others did")


def _write(predictions: list[Prediction], as_json: bool) -> None:
    if as_json:
        write_json(prediction.to_json() for prediction in predictions)
    else:
        click.echo("".join(f"{describe(each.to_json())}\n" for each in predictions), nl=False)
