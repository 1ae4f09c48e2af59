"""The service around the library: Kafka clients, the worker's loop and their commands."""
