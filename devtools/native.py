"""Kafka and Redis as child processes, which a test can stop, kill and start again."""

import base64
import subprocess
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

from devtools import programs
from devtools.process import Child, SetupError, free_port

SINGLE_BROKER = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    # As in most production clusters, so a test notices a topic that nobody created.
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
}


class NativeServer(ABC):
    """A server that keeps its `port` and its `directory` across restarts.

    Both exist before the first start, so settings can refer to them. As a context manager the
    server is started on entry, and on exit it is killed and its directory removed.
    """

    _NAME: ClassVar[str]
    _READY: ClassVar[str]

    def __init__(self) -> None:
        self.port = free_port()
        self._scratch = tempfile.TemporaryDirectory(prefix=f"nbstream-{self._NAME}-")
        self.directory = Path(self._scratch.name)
        self._child: Child | None = None

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Write whatever the server needs, and return its command line."""

    @property
    def pid(self) -> int:
        if self._child is None:
            raise SetupError(f"{self._NAME} is not running.")
        return self._child.process.pid

    def start(self) -> Self:
        """Block until the server takes connections. Does nothing if it is running."""
        if self._child is None:
            self._child = Child(self._NAME, self._prepare(), self.directory)
            try:
                self._child.wait_for(self._READY)
            except BaseException:
                self.kill()
                raise
        return self

    def stop(self) -> None:
        """Shut down cleanly, with SIGTERM."""
        if self._child is not None:
            self._child.stop()
            self._child = None

    def kill(self) -> None:
        """Crash, with SIGKILL."""
        if self._child is not None:
            self._child.kill()
            self._child = None

    def close(self) -> None:
        """Kill the server and remove its data."""
        self.kill()
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()


class NativeKafka(NativeServer):
    """One broker from Apache's jars. `properties` may be changed before any start."""

    _NAME = "kafka"
    _READY = "Kafka Server started"

    def __init__(self, properties: Mapping[str, object] | None = None) -> None:
        super().__init__()
        self.brokers = f"127.0.0.1:{self.port}"
        self.controller_port = free_port()
        controller = f"127.0.0.1:{self.controller_port}"
        self.properties: dict[str, object] = {
            **SINGLE_BROKER,
            "listeners": f"PLAINTEXT://{self.brokers},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": "data",
            **(properties or {}),
        }
        self.format_arguments: list[str] = []
        """More arguments for the tool that formats the storage, before the first start."""

    def _prepare(self) -> list[str]:
        settings = self.directory / "server.properties"
        settings.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        java = [
            programs.require(programs.JAVA),
            # A short-lived broker gains more from a quick start than from peak speed.
            *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            *("-cp", str(programs.kafka_jars() / "*")),
        ]
        if not (self.directory / str(self.properties["log.dirs"]) / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            arguments = ["format", f"--cluster-id={cluster}", f"--config={settings}"]
            result = subprocess.run(
                [*java, "kafka.tools.StorageTool", *arguments, *self.format_arguments],
                cwd=self.directory,
                capture_output=True,
                text=True,
            )
            if result.returncode:
                raise SetupError(f"Kafka could not format its storage:\n{result.stderr[-2000:]}")
        return [*java, "kafka.Kafka", str(settings)]


class NativeRedis(NativeServer):
    """A `redis-server` that saves nothing unless told to.

    `arguments`, such as `"--appendonly", "yes"`, override the defaults and may be changed before
    any start.
    """

    _NAME = "redis"
    _READY = "Ready to accept"

    def __init__(self, *arguments: str) -> None:
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.arguments = list(arguments)

    def _prepare(self) -> list[str]:
        defaults = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        return [programs.require(programs.REDIS), *defaults, *self.arguments]
