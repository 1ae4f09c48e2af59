"""Options about the messages that come in: their parts, their labels and who gives them."""

from typing import Any

from nbstream.cli.options.base import Decorator, group, names, option
from nbstream.core import limits, records
from nbstream.core.records import Paths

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
