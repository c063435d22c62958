"""Mongezium streams MongoDB changes into Kafka. Its Python modules are internal."""

__version__ = "0.2.0"
