"""Aggregation stages over a stream. MongoDB evaluates every expression; nothing here speaks to Kafka."""
