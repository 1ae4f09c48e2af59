"""Options that the Kafka commands share."""

import re
from typing import Any

import click

from nbstream.cli.options import Decorator, group, option
from nbstream.errors import BadSettings
from nbstream_worker.clients.base import Connection
from nbstream_worker.topics import Topics

_BROKER = r"\s*(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:(\d{1,4}|[0-5]\d{4}|6[0-5]\d{3}))?\s*"


def _connection(brokers: str) -> Connection:
    if not all(re.fullmatch(_BROKER, broker) for broker in brokers.split(",")):
        raise BadSettings("--brokers takes HOST:PORT, or several with commas")
    return Connection(brokers)


connection = group(
    "connection",
    _connection,
    option("--brokers", required=True, metavar="HOST:PORT,…", help="Kafka's bootstrap servers."),
)


def _topics(topic_prefix: str, **names: str | None) -> Topics:
    return Topics.named(topic_prefix, **{k.removesuffix("_topic"): v for k, v in names.items()})


topics = group(
    "topics",
    _topics,
    option("--topic-prefix", default="nbstream", help="How the topics' names begin."),
    *(
        option(f"--{kind}-topic", metavar="NAME", help=f"In place of PREFIX.{kind}.")
        for kind in ("messages", "feedback", "predictions", "receipts", "dead-letter")
    ),
)

partitions: Decorator[Any] = option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    default=4,
    help="The partitions of each topic that has to be created.",
)
