"""The Kafka clients: admin, readers and writers."""
