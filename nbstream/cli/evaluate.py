"""`nbstream evaluate`."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import click
import orjson

from nbstream.cli import files, options
from nbstream.cli.terminal import plural, printable, progress, say, write_json, write_table
from nbstream.core import content
from nbstream.core.features import Featurizer
from nbstream.core.frequent import with_frequent_words
from nbstream.core.priors import Priors
from nbstream.core.records import Record
from nbstream.core.rules import RULES
from nbstream.core.scoring import Scoring
from nbstream.core.settings import Settings, new_settings
from nbstream.core.verdicts import Policy
from nbstream.errors import BadFile, BadSettings
from nbstream.evaluation import plans, summary
from nbstream.evaluation.candidates import TFIDF_L2, Candidate
from nbstream.evaluation.dataset import Dataset, load
from nbstream.evaluation.methods import Method
from nbstream.evaluation.study import HEADLINES, Study
from nbstream.readers import Inputs, ReadOptions

_DEFAULT_FOLDS = 10
_MOST_CANDIDATES = 200


class _Between(click.FloatRange):
    """A range that refuses NaN too."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if number == number else self.fail("it is not a number", param, ctx)


def _several(kind: click.ParamType[Any]) -> Callable[..., list[Any]]:
    """The callback of an option that may be repeated, or list its values with commas."""

    def split(context: click.Context, parameter: click.Parameter, values: list[str]) -> list[Any]:
        parts = options.names(context, parameter, ",".join(values))
        return list(dict.fromkeys(kind.convert(part, parameter, context) for part in parts))

    return split


@dataclass(frozen=True, slots=True)
class _Plan:
    folds: int | None
    test_size: float | None
    test_files: tuple[str, ...]
    prequential: bool
    warm_up: float
    seed: int

    def __post_init__(self) -> None:
        if sum(map(bool, (self.folds, self.test_size, self.test_files, self.prequential))) > 1:
            raise click.UsageError(
                "give only one of --folds, --test-size, --test-file and --prequential"
            )
        if self.warm_up and not self.prequential:
            raise click.UsageError("--warm-up goes with --prequential")

    def method(self, dataset: Dataset, test: Dataset, warn: plans.Warn) -> Method:
        if self.prequential:
            return plans.prequential(dataset, self.warm_up, warn)
        if self.test_files:
            return plans.separate(dataset, test, self.seed, warn)
        if self.test_size:
            return plans.held_out(dataset, self.test_size, self.seed, warn)
        return plans.k_folds(dataset, self.folds or _DEFAULT_FOLDS, self.seed, warn)


def _asked_plan(**values: Any) -> _Plan:
    """A method on the command line wins over another one in the environment."""
    methods = {"folds": None, "test_size": None, "test_files": (), "prequential": False}
    if any(map(options.typed, methods)):
        values |= {name: unset for name, unset in methods.items() if not options.typed(name)}
        if not values["prequential"] and not options.typed("warm_up"):
            values["warm_up"] = 0.0
    return _Plan(**values)


_plan = options.group(
    "plan",
    _asked_plan,
    options.option(
        "--folds",
        type=click.IntRange(min=2),
        metavar="K",
        help=f"Cross-validate in K stratified folds. With no method given, K is {_DEFAULT_FOLDS}.",
    ),
    options.option(
        "--test-size",
        type=_Between(0, 1, min_open=True, max_open=True),
        metavar="SHARE",
        help="Hold out this share of each class, such as 0.2, and learn the rest.",
    ),
    options.option(
        "--test-file",
        "test_files",
        type=click.Path(readable=False, allow_dash=True),
        multiple=True,
        metavar="FILE",
        help="Learn every FILE, and test on this one.",
    ),
    options.option(
        "--prequential", is_flag=True, help="Score each message, then learn it, in input order."
    ),
    options.option(
        "--warm-up",
        type=_Between(0, 1, max_open=True),
        default=0.0,
        metavar="SHARE",
        help="With --prequential, leave this first share of the messages out of the figures.",
    ),
    options.option(
        "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="Fixes the split."
    ),
)


@click.command()
@click.argument("names", metavar="FILE...", nargs=-1, required=True)
@_plan
@options.settings
@options.option(
    "--rule",
    "rules",
    multiple=True,
    callback=_several(click.Choice([*RULES, TFIDF_L2], case_sensitive=False)),
    metavar="RULE,…",
    help=f"The rules to compare: {', '.join(RULES)}, or {TFIDF_L2}, which no worker can run. The "
    "default is the preset's rule.",
)
@options.option(
    "--alpha",
    "alphas",
    multiple=True,
    callback=_several(click.FLOAT),
    metavar="A,…",
    help="The additive smoothings to compare, each with every rule. The default is 1.",
)
@options.priors
@options.policy
@options.option(
    "--beta",
    type=_Between(0.001, 1000),
    default=1.0,
    metavar="B",
    help="The F-score weighs recall B times as much as precision.",
)
@options.option(
    "--rank-by",
    type=click.Choice([name.replace("_", "-") for name in HEADLINES], case_sensitive=False),
    default="f-score",
    help="The figure that picks the winner. The F-score is the macro average.",
)
@options.labels
@files.reading
@files.forwarded
@files.skip_bad_rows
@options.option("--json", "as_json", is_flag=True, help="Write the figures as one JSON object.")
@options.option(
    "--scores",
    type=click.Path(dir_okay=False, writable=True, readable=False),
    metavar="OUT.jsonl",
    help="Write each of the winner's predictions here, in input order, with its true label.",
)
@options.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, readable=False),
    metavar="FILE.html",
    help="Write a page with the learning, ROC and precision-recall curves. Needs nbstream[report].",
)
def evaluate(
    names: tuple[str, ...],
    plan: _Plan,
    settings: dict[str, Any],
    rules: list[str],
    alphas: list[float],
    priors: Priors,
    policy: Policy,
    beta: float,
    rank_by: str,
    labels: tuple[str, ...],
    reading: ReadOptions,
    forwarded: bool,
    skip_bad_rows: bool,
    as_json: bool,
    scores: str | None,
    report: str | None,
) -> None:
    """Measure how well labelled messages are classified, and compare rules.

    Every message is scored by a model that has not learned it. No stored model is read or changed.
    """
    if not plan.prequential and not options.typed("max_false_positive_rate"):
        policy = replace(policy, max_false_positive_rate=None)  # Exported for the workers.
    scorings = _scorings(rules, alphas, Scoring(priors=priors, policy=policy), plan)
    _check_outputs([path for path in (scores, report) if path], [*names, *plan.test_files])
    if report and not (find_spec("matplotlib") and find_spec("jinja2")):
        raise BadSettings("--report needs matplotlib and Jinja: pip install 'nbstream[report]'")
    notes: list[str] = []

    def warn(note: str) -> None:
        notes.append(note)
        say(note)

    reading = replace(reading, need="label", report=forwarded)
    with Inputs(names, reading) as inputs, Inputs(plan.test_files, reading) as test_inputs:
        bad = sum(
            files.check(each, skip=skip_bad_rows, verb="evaluated")
            for each in (inputs, test_inputs)
        )
        if bad:
            warn(f"Skipped {plural(bad, 'bad row')}.")
        counted = _accepted(files.good_records(inputs, "Counting words"), labels, lambda _: None)
        chosen = new_settings(with_frequent_words(settings, counted))
        dataset, test = (_load(each, chosen, labels, warn) for each in (inputs, test_inputs))
    method = plan.method(dataset, test, warn)
    _check_named_classes(method.labels, priors, policy)

    candidates = [Candidate(chosen, scoring, normalised) for scoring, normalised in scorings]
    with progress("Evaluating") as update:
        rank_by = rank_by.replace("-", "_")
        study = Study(method, candidates, update, beta=beta, rank_by=rank_by, keep=bool(scores))
    figures, flags = study.to_json(), _feature_flags()
    if scores:
        with progress("Writing the scores") as update:
            _write(scores, (orjson.dumps(line) + b"\n" for line in study.predictions(update)))
    if report:
        from nbstream.evaluation.report import render

        with progress("Drawing the learning curve") as update:
            figures["learning_curve"] = curve = study.learning_curve(update)
        page = render(study, curve, [Path(name).name or name for name in names], flags, notes)
        _write(report, [page.encode(errors="replace")])
    if as_json:
        write_json([figures | {"notes": notes}])
    else:
        _show(study, flags)


def _scorings(
    rules: list[str], alphas: list[float], base: Scoring, plan: _Plan
) -> list[tuple[Scoring, bool]]:
    """Each with whether it is normalised tf-idf."""
    if plan.prequential and TFIDF_L2 in rules:
        raise click.UsageError(
            f"{TFIDF_L2} cannot learn one message at a time; use --rule tfidf, or --folds"
        )
    if base.policy.max_false_positive_rate is not None and not plan.prequential:
        raise click.UsageError(
            "--max-false-positive-rate sets its threshold from a stream, so it needs --prequential"
        )
    if max(len(rules), 1) * len(alphas) > _MOST_CANDIDATES:
        raise click.UsageError(f"one run compares at most {_MOST_CANDIDATES} rules and alphas")
    named: list[str | None] = [*rules] or [None]
    return [
        (replace(base, rule="tfidf" if rule == TFIDF_L2 else rule, alpha=alpha), rule == TFIDF_L2)
        for rule, alpha in product(named, alphas or [base.alpha])
    ]


def _check_outputs(outputs: list[str], inputs: list[str]) -> None:
    """Before the work, so that a slip costs neither the wait nor the data."""
    taken = set(map(os.path.realpath, inputs))
    for name in outputs:
        if name == "-":
            raise click.UsageError("--scores and --report take a file's name, not -")
        if (path := os.path.realpath(name)) in taken:
            raise click.UsageError(f"{name} is named twice, and would be overwritten")
        if not os.path.isdir(os.path.dirname(path)):
            raise BadFile(f"cannot write {name}: its folder does not exist")
        taken.add(path)


def _check_named_classes(labels: list[str], priors: Priors, policy: Policy) -> None:
    named = [("--priors", label) for label, _ in priors.given]
    for flag, label in [*named, ("--positive-label", policy.positive_label)]:
        if label is not None and label not in labels:
            raise BadSettings(f"{flag} names {label!r}, and no message has that label")


def _accepted(
    records: Iterable[Record], labels: tuple[str, ...], warn: plans.Warn
) -> Iterator[Record]:
    """Without those that `train` would reject."""
    others = empty = 0
    for record in records:
        if labels and record.label is not None and record.label not in labels:
            others += 1
        elif content.refusal(record):
            empty += 1
        else:
            yield record
    if others:
        warn(f"Left out {plural(others, 'record')} whose label is not in --labels.")
    if empty:
        warn(f"Left out {plural(empty, 'report')} with no message inside.")


def _load(inputs: Inputs, settings: Settings, labels: tuple[str, ...], warn: plans.Warn) -> Dataset:
    records = _accepted(files.good_records(inputs, "Reading"), labels, warn)
    dataset = load(records, Featurizer(settings))
    if dataset.records != len(dataset.standing):
        left, read = plural(len(dataset.standing), "message"), plural(dataset.records, "record")
        warn(f"After repeated ids, corrections and forgets, {read} came to {left}.")
    return dataset


def _feature_flags() -> list[str]:
    """The feature options of this run, as another command would be given them."""
    values, flags = click.get_current_context().params, []
    for option in click.command()(options.settings(lambda: None)).params:
        value = values[option.name or ""]
        if isinstance(value, bool):
            flags += option.opts[:1] if value else option.secondary_opts[:1]
        elif value is not None:
            for each in value if isinstance(value, tuple) else [value]:
                flags += [option.opts[0], str(each)]
    return flags


def _write(name: str, parts: Iterable[bytes]) -> None:
    try:
        with open(name, "wb") as file:
            file.writelines(parts)
    except OSError as error:
        raise BadFile(f"cannot write {name}: {error.strerror}") from None


def _show(study: Study, flags: list[str]) -> None:
    click.echo(summary.introduction(study))
    if flags:
        click.echo(printable(f"Features: {shlex.join(flags)}"))
    for table in (summary.comparison(study), summary.classes(study), *summary.matrices(study)):
        write_table(*table)
    if len(study.candidates) > 1 or study.candidates[0].normalised:
        advice, command = summary.handover(study, flags)
        click.echo(f"\n{advice}")
        if command:
            click.echo(f"  {printable(command)}")
