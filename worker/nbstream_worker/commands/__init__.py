"""The commands that talk to Kafka. Entry points add each to `nbstream`."""
