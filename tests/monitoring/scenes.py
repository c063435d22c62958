"""Mappings that stay in a state worth looking at."""

from tests.support.feeds import mapped


def failing_late_in_its_snapshot(rig, name):
    """Its last document is too large for the topic, so its snapshot stays open after several commits."""
    documents = [{"_id": n, "text": "x" * 1000} for n in range(20_000)] + [{"_id": 20_000, "text": "x" * 2_000_000}]
    return mapped(rig, name, documents)[2]
