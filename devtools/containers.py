"""Kafka and Redis in Docker, through testcontainers, which also removes them after a crash."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from docker.errors import DockerException
from testcontainers.core.container import DockerContainer
from testcontainers.core.docker_client import DockerClient
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from devtools.native import SINGLE_BROKER
from devtools.process import SetupError, free_port

KAFKA_IMAGE = "apache/kafka:4.2.1"
REDIS_IMAGE = "redis:7.4-alpine"


def engine_answers() -> bool:
    """Whether a Docker engine runs on this machine. A remote one has another loopback."""
    try:
        with closing(DockerClient(timeout=5).client) as client:
            return client.api.base_url == "http+docker://localhost" and bool(client.ping())
    except (DockerException, OSError):
        return False


@contextmanager
def kafka() -> Iterator[str]:
    """Run a broker, and yield its address."""
    port = free_port()
    properties = {
        **SINGLE_BROKER,
        "listeners": "PLAINTEXT://:9092,CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.quorum.voters": "1@localhost:9093",
    }
    variables = {f"KAFKA_{key.upper().replace('.', '_')}": properties[key] for key in properties}
    with _container(KAFKA_IMAGE, 9092, port, "Kafka Server started", variables):
        yield f"127.0.0.1:{port}"


@contextmanager
def redis() -> Iterator[str]:
    """Run Redis, and yield its URL."""
    port = free_port()
    with _container(REDIS_IMAGE, 6379, port, "Ready to accept", {}):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def _container(
    image: str, inner_port: int, port: int, ready: str, variables: dict[str, str]
) -> Iterator[None]:
    container = None
    try:
        try:
            container = DockerContainer(image, env=variables)
            # with_bind_ports() would publish the port on every interface.
            container.ports[f"{inner_port}/tcp"] = ("127.0.0.1", port)
            container.waiting_for(LogMessageWaitStrategy(ready)).start()
        except (DockerException, OSError, RuntimeError) as error:
            raise SetupError(
                f"Docker could not start {image}: {error}\n"
                "Set NBSTREAM_SERVERS=native to run the servers without Docker."
            ) from error
        yield
    finally:
        if container is not None:
            container.stop()
