"""Aggregation stages over a stream, for both kinds of task. MongoDB evaluates every expression."""
