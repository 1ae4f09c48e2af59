"""`python -m benchmarks.files`: how the commands on files grow with ten times the rows."""

import csv
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import orjson

from devtools import corpora

MOST_TIME = 12
MOST_MEMORY = 1.2
"""For `predict` alone: the others hold the ledger, or every message's words."""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def write_table(path: Path, rows: int) -> None:
    """SMS drawn at random. One in ten has a new word, so that the vocabulary keeps growing."""
    source = corpora.folder() / "sms-spam.jsonl"
    if not source.exists():
        raise click.ClickException(f"{source} is missing; set NBSTREAM_CORPORA")
    messages = [orjson.loads(line) for line in source.read_bytes().splitlines()]
    generator = random.Random(0)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["label", "text"])
        for number in range(rows):
            message = generator.choice(messages)
            new_word = "" if number % 10 else f" w{number}"
            writer.writerow([message["label"], message["text"] + new_word])


def measure(*arguments: str | Path) -> Cost:
    """The CPU time and the peak memory of one whole `nbstream` process."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NBSTREAM_")}
    command = [sys.executable, "-m", "nbstream", *map(str, arguments)]
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            errors.seek(0)
            raise click.ClickException(errors.read().decode(errors="replace").strip())
    unit = 1 if sys.platform == "darwin" else 2**10
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 2**20)


def measure_all(folder: Path, table: Path, scoring_model: Path) -> dict[str, Cost]:
    (model := folder / "new.nb").unlink(missing_ok=True)
    return {
        "train": measure("train", table, "--store", model),
        "predict --json": measure("predict", table, "--store", scoring_model, "--json"),
        "evaluate --folds 10": measure("evaluate", table, "--folds", "10", "--json"),
    }


@click.command()
@click.option("--rows", type=click.IntRange(100), default=20_000, help="In the smaller file.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="The fastest run counts.")
def main(rows: int, repeats: int) -> None:
    """The exit status is 1 if time grows more than twelvefold, or `predict`'s memory grows."""
    with tempfile.TemporaryDirectory(prefix="nbstream-bench-") as scratch:
        folder = Path(scratch)
        tables = [folder / "small.csv", folder / "large.csv"]
        write_table(tables[0], rows)
        write_table(tables[1], 10 * rows)
        measure("train", tables[0], "--store", model := folder / "scoring.nb")
        runs = [[measure_all(folder, table, model) for table in tables] for _ in range(repeats)]

    click.echo(f"| command | {rows:,} rows | {10 * rows:,} rows | time | memory |")
    click.echo("| --- " * 5 + "|")
    missed = False
    for name in runs[0][0]:
        small, large = (min(run[size][name] for run in runs) for size in (0, 1))
        time, memory = large.seconds / small.seconds, large.mebibytes / small.mebibytes
        slow, growing = time > MOST_TIME, name.startswith("predict") and memory > MOST_MEMORY
        missed |= slow or growing
        cells = [f"{cost.seconds:.1f} s, {cost.mebibytes:,.0f} MiB" for cost in (small, large)]
        cells += [f"{time:.1f}×{' (missed)' * slow}", f"{memory:.2f}×{' (missed)' * growing}"]
        click.echo(f"| `{name}` | {' | '.join(cells)} |")
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main(show_default=True)
