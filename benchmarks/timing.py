"""The rate of a Kafka program, taken from outside, so that every program is timed alike."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition

from benchmarks.bench import PARTITIONS, Bench
from devtools.process import Child, SetupError

_ROOT = Path(__file__).parent.parent
_WARM_UP = 0.1
_LOOK_EVERY = 0.05
_PATIENCE = 60


def drain_rate(
    bench: Bench, module: str, arguments: Sequence[str], outputs: Sequence[str]
) -> float:
    """Run `python -m MODULE` until it has answered a backlog. Returns its records a second."""
    for topic in outputs:
        bench.create_topic(topic)
    partitions = [TopicPartition(topic, n) for topic in outputs for n in range(PARTITIONS)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NBSTREAM_")}
    environment["PYTHONPATH"] = str(_ROOT)
    with (
        tempfile.TemporaryDirectory(prefix="nbstream-bench-") as scratch,
        closing(KafkaConsumer(bootstrap_servers=bench.brokers)) as watcher,
    ):
        command = [sys.executable, "-m", module, *arguments]
        child = Child(module, command, Path(scratch), environment)
        try:
            return _watch(
                child, lambda: sum(watcher.end_offsets(partitions).values()), bench.messages
            )
        finally:
            child.stop()


def _watch(child: Child, published: Callable[[], int], total: int) -> float:
    """The clock starts once a share of the outputs is there: after start-up and the group join."""
    start: tuple[float, int] | None = None
    changed, count = time.monotonic(), 0
    while count < total:
        time.sleep(_LOOK_EVERY)
        child.check()
        if (seen := published()) > count:
            changed, count = time.monotonic(), seen
            if start is None and count >= _WARM_UP * total:
                start = changed, count
        elif time.monotonic() - changed > _PATIENCE:
            raise SetupError(f"{child.name} stalled after {count:,} of {total:,} records.")
    if count > total:
        raise SetupError(f"{child.name} wrote {count:,} outputs for {total:,} records.")
    if start is None or start[1] == total:
        raise SetupError(f"{child.name} was done too soon to be timed; raise --messages.")
    return (total - start[1]) / (changed - start[0])
