"""The worker and its loops.

A worker runs cursor groups. In each, lanes read MongoDB into a backlog, and a publisher commits it to Kafka.
"""
