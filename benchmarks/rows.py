"""What is compared with what. A new comparison is one more entry in `ROWS`."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.bench import Bench
from benchmarks.timing import drain_rate
from nbstream import Classifier

Run = Callable[[Bench], float]
"""Does the work once, from a fresh start, and returns its messages a second."""


@dataclass(frozen=True, slots=True)
class Row:
    work: str
    ours: Run
    beside: str
    peer: Run
    target: float
    """The least that our rate should be, as a multiple of the peer's."""


def worker_scoring_sms(*flags: str) -> Run:
    def run(bench: Bench) -> float:
        # A model remembers how far it has read, so each run needs its own.
        name = bench.new_name()
        with Classifier(bench.redis_url, model=name) as classifier:
            classifier.learn_many(bench.sms[0])
        arguments = ["worker", "--brokers", bench.brokers, "--store", bench.redis_url]
        arguments += ["--model", name, "--topic-prefix", name]
        arguments += ["--messages-topic", bench.unlabelled_sms, *flags]
        return drain_rate(bench, "nbstream", arguments, [f"{name}.predictions"])

    return run


def loop_on_sms(client: str, work: str) -> Run:
    """One of the loops in `benchmarks.loops`."""

    def run(bench: Bench) -> float:
        name = bench.new_name()
        arguments = [client, work, bench.brokers, name, bench.unlabelled_sms, name]
        return drain_rate(bench, "benchmarks.loops", arguments, [name])

    return run


ROWS = {
    "copy": Row(
        "score SMS, Kafka to Kafka, on kafka-python",
        worker_scoring_sms(),
        "a loop with no model",
        loop_on_sms("kafka-python", "copy"),
        target=0.6,
    ),
}
