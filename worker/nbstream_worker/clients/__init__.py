"""Kafka, behind one small interface."""

from nbstream_worker.clients.base import Client, Connection


def connect(connection: Connection) -> Client:
    """Reach the cluster, or raise `BrokerError`."""
    from nbstream_worker.clients.kafka_python import KafkaPythonClient  # Slow to import.

    return KafkaPythonClient(connection)
