"""Runs connector configs on real Kafka Connect and on Mongezium, and compares what they write."""
