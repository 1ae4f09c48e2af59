"""Reading the files of a command line, with a progress bar and a report of bad rows."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from nbstream.cli import options
from nbstream.cli.terminal import plural, progress, say
from nbstream.core.records import Paths, Record
from nbstream.errors import BadFile
from nbstream.readers import BadRow, Inputs, ReadOptions

T = TypeVar("T")

_SHOWN = 20

skip_bad_rows: options.Decorator[Any] = options.option(
    "--skip-bad-rows", is_flag=True, help="Report bad rows and use the rest, rather than stop."
)


reading = options.group(
    "reading",
    lambda text_field, id_field, label_field: ReadOptions(Paths(text_field, id_field, label_field)),
    *options.PATHS,
)


def check(inputs: Inputs, *, skip: bool, verb: str) -> int:
    """Read everything once, so that a bad row stops a command before it has changed anything.

    Returns the number of bad rows.
    """
    bad = 0
    try:
        with progress("Checking") as update:
            for row in inputs.read(update):
                if isinstance(row, BadRow) and (bad := bad + 1) <= _SHOWN:
                    say(str(row))
    except BadFile as error:
        raise BadFile(f"{error}. Nothing was {verb}") from None
    if bad > _SHOWN:
        say(f"and {bad - _SHOWN:,} more")
    if bad and not skip:
        raise BadFile(
            f"{plural(bad, 'bad row')}, so nothing was {verb}; fix the file, or pass "
            "--skip-bad-rows"
        )
    return bad


def good_records(inputs: Inputs, description: str) -> Iterator[Record]:
    with progress(description) as update:
        yield from (row for row in inputs.read(update) if isinstance(row, Record))


def batches(items: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
