"""Reads a worker's metrics as Prometheus would."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(worker):
    text = worker.get("/metrics").raise_for_status().text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def values(samples, name, **labels):
    return [
        each.value for each in samples if each.name == f"mongezium_{name}" and labels.items() <= each.labels.items()
    ]


def value(worker, name, **labels):
    """The one matching sample's value, or None if there is none."""
    found = values(scrape(worker), name, **labels)
    assert len(found) <= 1, f"{name} {labels} matches {len(found)} samples"
    return found[0] if found else None
