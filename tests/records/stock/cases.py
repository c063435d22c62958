"""A case is a chain of transforms, in Kafka Connect's spelling, and records, as JsonConverter would wrap them."""

import json

from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel

from mongezium.records.data import Datum, Record
from mongezium.records.serialisers.json_converter import lazily, schema_of
from mongezium.records.transforms import transform_for
from mongezium.registry.transforms import AnyTransform

PACKAGE = "org.apache.kafka.connect.transforms"
NOTHING = {"schema": None, "payload": None}
SETTINGS = TypeAdapter(AnyTransform)


def step(name, /, **options):
    """An underscore in an option's name stands for a dot."""
    return {"class": f"{PACKAGE}.{name}", "options": {key.replace("_", "."): each for key, each in options.items()}}


def alias(option):
    return to_camel(option.replace(".", "_"))


def settings_of(step):
    options = {alias(name): each for name, each in step["options"].items()}
    return SETTINGS.validate_python({"type": step["class"], **options})


def bare(payload):
    return {"schema": None, "payload": payload}


def record(value, key=NOTHING, topic="shop.orders", timestamp=None):
    return {"topic": topic, "timestamp": timestamp, "key": key, "value": value}


def datum_of(wrapped):
    schema = wrapped["schema"] and schema_of(wrapped["schema"])
    return Datum(schema, lazily(schema, json.dumps(wrapped["payload"]).encode()).value)


def record_of(given):
    return Record(given["topic"], datum_of(given["key"]), datum_of(given["value"]), timestamp=given["timestamp"])


def transforms_of(chain):
    return [transform_for(settings_of(each), None) for each in chain]


def transformed(transforms, record):
    for each in transforms:
        record = record and each.apply(record)
    return record
