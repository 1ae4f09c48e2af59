"""Options that several commands share. A group of options reaches its command as one value."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from nbstream.core import limits, records
from nbstream.core.preprocessing import PUNCTUATION
from nbstream.core.priors import Priors
from nbstream.core.records import Paths
from nbstream.core.rules import RULES
from nbstream.core.scoring import MOST_EXPLAINED, Scoring
from nbstream.core.settings import PRESETS, TOKENIZERS, Window
from nbstream.core.verdicts import Policy
from nbstream.setting_files import read_hand_rules, read_stop_words
from nbstream.stores import open_store, open_whole

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]


def option(flag: str, *names: str, help: str, **attributes: Any) -> Decorator[Any]:
    """An option that is also NBSTREAM_<OPTION> in the environment."""
    variable = "NBSTREAM_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", not attributes.get("is_flag"))
    return click.option(flag, *names, help=help, envvar=variable, show_envvar=True, **attributes)


def group(
    name: str, build: Callable[..., Any], *options: Decorator[Any]
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Add options to a command, and pass it `build(**their values)` as its argument `name`."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def command(**values: Any) -> Any:
            own = {key: values.pop(key) for key in keys}
            return function(**values, **{name: build(**own)})

        inner = list(getattr(function, "__click_params__", []))
        command.__click_params__ = list(inner)  # type: ignore[attr-defined]
        for decorate in reversed(options):
            decorate(command)
        keys = [each.name for each in command.__click_params__[len(inner) :]]  # type: ignore[attr-defined]
        return command

    return add


class Duration(click.ParamType[float]):
    """Seconds, from a number with one of the units s, m, h, d and w."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", str(value).strip().lower())
        if match is None:
            self.fail(f"{value!r} is not a duration such as 90s, 15m, 12h, 30d or 2w", param, ctx)
        return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}[match[2]]


def names(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[str, ...]:
    """The callback of an option that lists names with commas."""
    return tuple(name for part in (value or "").split(",") if (name := part.strip()))


def typed(name: str) -> bool:
    """Whether a parameter of the running command was on its command line."""
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


as_json: Decorator[Any] = option(
    "--json", "as_json", is_flag=True, help="Write JSON, one value a line."
)
model_name: Decorator[Any] = option(
    "--model", default="default", metavar="NAME", help="The model's name. One Redis can hold many."
)
labels: Decorator[Any] = option(
    "--labels",
    callback=names,
    metavar="A,B",
    help="The only labels to accept. By default a new label makes a new class.",
)
label: Decorator[Any] = option(
    "--label",
    callback=lambda _, __, value: records.name(value, "--label", limits.LABEL_BYTES),
    help="Give every message this label.",
)
source: Decorator[Any] = option(
    "--source",
    callback=lambda _, __, value: records.name(value, "--source", limits.SOURCE_BYTES),
    help="Who gives the labels, so that they can be taken back together.",
)

_STORE_SECRETS: tuple[Decorator[Any], ...] = (
    option(
        "--store-password-file",
        "password_file",
        metavar="PATH",
        help="A file with the Redis password, for a URL that has none.",
    ),
    option(
        "--sentinel-password-file",
        metavar="PATH",
        help="A file with the sentinels' password, for a URL that has none.",
    ),
)
_STORE: tuple[Decorator[Any], ...] = (
    option("--store", required=True, metavar="URL|PATH", help="A Redis URL, or a model file."),
    model_name,
    *_STORE_SECRETS,
)
store_secrets = group("secrets", given, *_STORE_SECRETS)
store = group(
    "store", lambda store, model, **secrets: open_store(store, model, given(**secrets)), *_STORE
)
whole_store = group(
    "store", lambda store, model, **secrets: open_whole(store, model, given(**secrets)), *_STORE
)


def _settings(stop_words: tuple[str, ...], **others: Any) -> dict[str, Any]:
    listed = [word for name in stop_words for word in read_stop_words(name)]
    return given(stop_words=listed or None, **others)


settings = group(
    "settings",
    _settings,
    option(
        "--preset",
        type=click.Choice(list(PRESETS)),
        help="The feature settings of a new model (textbook by default). A stored model keeps "
        "its own.",
    ),
    option(
        "--tokenizer",
        type=click.Choice(list(TOKENIZERS), case_sensitive=False),
        help="How text is split. unicode also reads Chinese, Japanese, Thai and Hindi. The default "
        "is the preset's.",
    ),
    option(
        "--lowercase/--no-lowercase",
        default=None,
        help="Put the text in lower case, as is the default.",
    ),
    option(
        "--punctuation",
        type=click.Choice(PUNCTUATION, case_sensitive=False),
        help="Split words at punctuation (the default), strip it out of them, or keep each mark "
        "as a word.",
    ),
    option(
        "--stop-words",
        type=click.Path(readable=False),
        multiple=True,
        metavar="english|FILE",
        help="Leave out the built-in English stop words, or a file's. Repeat it to join lists.",
    ),
    option(
        "--frequent-stop-words",
        type=int,
        metavar="N",
        help="Leave out the N most frequent words of the files that a model is first trained on.",
    ),
    option(
        "--lemmatize/--no-lemmatize",
        default=None,
        help="Count English words under their lemmas, by part of speech. Needs nbstream[lemma].",
    ),
    option(
        "--ngrams",
        metavar="[MIN-]MAX",
        help="Count runs of words: 2 or 1-2 is words and pairs, 2-2 is pairs alone.",
    ),
    option(
        "--char-ngrams",
        metavar="[MIN-]MAX",
        help="Count runs of characters in place of words, such as 2-4.",
    ),
)

priors: Decorator[Any] = option(
    "--priors",
    default="learned",
    callback=lambda _, __, value: Priors.parse(value),
    metavar="learned|uniform|A=P,…",
    help="The classes' prior probabilities.",
)
_RULE: tuple[Decorator[Any], ...] = (
    option(
        "--rule",
        type=click.Choice(list(RULES), case_sensitive=False),
        help="How to score the counts. The default is the preset's rule.",
    ),
    option("--alpha", type=float, default=1.0, help="The additive smoothing."),
    priors,
)
rule = group("scoring", Scoring, *_RULE)

_POLICY: tuple[Decorator[Any], ...] = (
    option(
        "--min-messages",
        type=int,
        default=Policy().min_messages,
        metavar="N",
        help="Verdicts are not_ready until two classes have so many messages.",
    ),
    option(
        "--min-confidence",
        type=float,
        default=Policy().min_confidence,
        help="Below this confidence the verdict is unsure, where no threshold decides.",
    ),
    option(
        "--positive-label",
        metavar="LABEL",
        help="The class that is screened for. The default is spam, junk, 1, true, yes or positive.",
    ),
    option(
        "--max-false-positive-rate",
        type=float,
        metavar="RATE",
        help="Set the upper threshold so that at most this share of other messages passes it.",
    ),
    option(
        "--upper-threshold",
        type=float,
        metavar="LEAD",
        help="The verdict is the positive class from this lead in log score up.",
    ),
    option(
        "--lower-threshold",
        type=float,
        metavar="LEAD",
        help="The verdict is another class where the positive one's lead is below this.",
    ),
)
calibration_sources: Decorator[Any] = option(
    "--calibration-sources",
    callback=names,
    metavar="A,B*",
    help="The sources whose labels are a fair sample, and so set confidence and thresholds. "
    "* stands for any text. By default every label counts.",
)
policy = group("policy", Policy, *_POLICY)
explain: Decorator[Any] = option(
    "--explain",
    type=click.IntRange(0, MOST_EXPLAINED),
    default=0,
    metavar="N",
    help="Name the N features that weighed most. Predictions then hold words of the message.",
)


_hand_rules: Decorator[Any] = option(
    "--hand-rules",
    metavar="FILE",
    help="A TOML file of hand-written rules. The first that matches decides the label.",
)


def _scoring(
    rule: str | None,
    alpha: float,
    priors: Priors,
    explain: int,
    hand_rules: str | None,
    **policy: Any,
) -> Scoring:
    rules = None if hand_rules is None else read_hand_rules(hand_rules)
    return Scoring(rule, alpha, priors, Policy(**policy), explain, rules)


scoring = group("scoring", _scoring, *_RULE, *_POLICY, explain, _hand_rules)

window = group(
    "window",
    lambda window_size, window_age: Window(window_size, window_age),
    option("--window-size", type=int, metavar="N", help="Keep each class's last N messages."),
    option("--window-age", type=Duration(), help="Keep messages younger than this, such as 30d."),
)

PATHS: tuple[Decorator[Any], ...] = (
    option(
        "--text-field",
        metavar="PATH",
        help="The column or dotted path of the text. With it, only named fields are read.",
    ),
    option("--id-field", metavar="PATH", help="The column or dotted path of the id."),
    option("--label-field", metavar="PATH", help="The column or dotted path of the label."),
)
paths = group(
    "paths",
    lambda text_field, id_field, label_field: Paths(text_field, id_field, label_field),
    *PATHS,
)
