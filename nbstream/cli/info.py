"""`nbstream info`."""

from itertools import islice

import click

from nbstream.cli import options
from nbstream.cli.terminal import plural, printable, write_json, write_table
from nbstream.model.model import Model
from nbstream.model.summary import summary
from nbstream.stores.base import Store

_SOURCES_SHOWN = 20


@click.command()
@options.store
@options.as_json
def info(store: Store, as_json: bool) -> None:
    """Show a model's settings, its classes and who taught it."""
    model = Model(store)
    model.require()
    facts = summary(model)
    if as_json:
        write_json([facts])
        return

    click.echo(printable(f"Model {store.name} at {store.address}, version {store.version:,}"))
    click.echo(
        f"Preset {printable(model.settings.preset)}, {plural(facts['vocabulary'], 'word')}, "
        f"keeps {store.window}"
    )
    write_table(
        "Classes",
        ["label", "messages", "words"],
        ([c, f"{n:,}", f"{facts['words'][c]:,}"] for c, n in facts["documents"].items()),
    )
    if sources := facts["sources"]:
        more = len(sources) > _SOURCES_SHOWN
        write_table(
            f"The largest of {len(sources):,} sources (--json has all)" if more else "Sources",
            ["source", "labels", "against the model"],
            (
                [name, f"{row['labels']:,}", f"{row['disagreements'] / row['labels']:.0%}"]
                for name, row in islice(sources.items(), _SOURCES_SHOWN)
            ),
        )
