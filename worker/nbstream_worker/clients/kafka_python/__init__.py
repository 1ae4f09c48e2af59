"""The client interface on kafka-python."""

from nbstream_worker.clients.kafka_python.client import KafkaPythonClient

__all__ = ["KafkaPythonClient"]
