"""The loops that a user would write in place of a worker. Each runs as a process of its own:

python -m benchmarks.loops CLIENT WORK BROKERS GROUP INPUT OUTPUT
"""

import sys
from collections.abc import Callable
from typing import Any

import orjson
from kafka import KafkaConsumer, KafkaProducer

_BATCH = 2000

Work = Callable[[list[dict[str, Any]]], list[dict[str, Any]]]
"""From a batch of records to their outputs."""


def copy() -> Work:
    return lambda records: records


def kafka_python(work: Work, brokers: str, group: str, source: str, sink: str) -> None:
    """Tuned as the worker's client is, and with the same promise: no output is lost."""
    consumer = KafkaConsumer(
        source,
        bootstrap_servers=brokers,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        max_poll_records=_BATCH,
        metrics_enabled=False,
    )
    producer = KafkaProducer(
        bootstrap_servers=brokers,
        acks="all",
        linger_ms=100,
        batch_size=2**18,
        metrics_enabled=False,
    )
    while True:
        batch = [each for part in consumer.poll(timeout_ms=5000).values() for each in part]
        if not batch:
            continue
        outputs = work([orjson.loads(each.value) for each in batch])
        sends = [
            producer.send(sink, orjson.dumps(output), each.key)
            for each, output in zip(batch, outputs, strict=True)
        ]
        producer.flush()
        if not all(send.succeeded() for send in sends):
            sys.exit("A send failed.")
        consumer.commit_async()


CLIENTS = {"kafka-python": kafka_python}
WORKS = {"copy": copy}

if __name__ == "__main__":
    client, work, *addresses = sys.argv[1:]
    CLIENTS[client](WORKS[work](), *addresses)
