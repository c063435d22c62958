"""Feeds parts, and asks after them."""

import json

from confluent_kafka import Producer


def produce(rig, topic, values, **options):
    """A value is bytes, None for a tombstone, or anything that JSON can hold. Its key is its place in `values`."""
    producer = Producer(rig.kafka_config | {"enable.idempotence": True})
    for index, value in enumerate(values):
        data = value if isinstance(value, bytes | None) else json.dumps(value)
        producer.produce(topic, data, str(index), **options)
    assert producer.flush(30) == 0


def part(name, source, target=None, pipeline=(), **options):
    route = {"fromTopic": source} if "." in source else {"fromStream": source}
    return {"name": name, **route, **({"toTopic": target} if target else {}), "pipeline": list(pipeline), **options}


def configure(rig, *parts, **top_level):
    return rig.registry([], parts=parts, stages={"database": rig.name}, **top_level)


def values(rig, topic, count):
    return [each.value for each in rig.wait_records(topic, count)]


def offsets(worker, name):
    entries = worker.get(f"/connectors/{name}/offsets").raise_for_status().json()["offsets"]
    return {each["partition"]["kafka_partition"]: each["offset"]["kafka_offset"] for each in entries}
