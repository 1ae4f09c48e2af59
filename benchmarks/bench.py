"""What the runs of a benchmark share: servers, corpora and filled topics."""

import itertools
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

import orjson
from kafka import KafkaAdminClient, KafkaProducer

from devtools import corpora, servers
from devtools.process import SetupError

PARTITIONS = 4
_TAUGHT = 4000

Json = dict[str, Any]


class Bench(ExitStack):
    """Each part is set up when a run first asks for it, so a row pays only for what it uses."""

    def __init__(self, messages: int) -> None:
        super().__init__()
        self.messages = messages
        """How many records a backlog holds."""
        self._numbers = itertools.count()

    @cached_property
    def brokers(self) -> str:
        return self.enter_context(servers.kafka()).brokers

    @cached_property
    def redis_url(self) -> str:
        return self.enter_context(servers.redis()).url

    @cached_property
    def sms(self) -> tuple[list[Json], list[Json]]:
        """The SMS Spam Collection: the messages to teach, and the rest."""
        path = corpora.folder() / "sms-spam.jsonl"
        if not path.is_file():
            raise SetupError(f"{path} is missing; set NBSTREAM_CORPORA to the folder that has it.")
        records = [orjson.loads(line) for line in path.read_bytes().splitlines()]
        return records[:_TAUGHT], records[_TAUGHT:]

    @cached_property
    def unlabelled_sms(self) -> str:
        """A topic of the messages that are not taught."""
        return self.backlog({"text": record["text"]} for record in self.sms[1])

    def new_name(self) -> str:
        """For one run's model, group and topics."""
        return f"bench{next(self._numbers)}"

    def create_topic(self, topic: str) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self.brokers)) as admin:
            admin.create_topics({topic: {"num_partitions": PARTITIONS}}, wait_for_metadata=True)

    def backlog(self, records: Iterable[Json]) -> str:
        """Fill a new topic with these records, over and over under new ids. Returns its name."""
        topic = self.new_name()
        self.create_topic(topic)
        repeated = itertools.islice(itertools.cycle(records), self.messages)
        producer = KafkaProducer(bootstrap_servers=self.brokers, linger_ms=100, batch_size=2**18)
        with closing(producer):
            sends = [
                producer.send(topic, orjson.dumps(record | {"id": f"m{n}"}), f"m{n}".encode())
                for n, record in enumerate(repeated)
            ]
            producer.flush()
            for send in sends:
                send.get()
        return topic
