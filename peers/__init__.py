"""Comparisons with the real connectors, on a real Kafka Connect."""
