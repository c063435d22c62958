"""Formats made from the properties of MongoDB's source connector."""

from mongezium.connect.mongo_kafka.connector import PLUGIN
from mongezium.records import Binding, format_for
from mongezium.registry import Mapping

STRINGS = {"key.converter": "StringConverter", "value.converter": "StringConverter"}
AVRO = "io.confluent.connect.avro.AvroConverter"
ONLY = {"publish.full.document.only": "true"}
STRUCTS = {"output.format.value": "schema", "value.converter": "JsonConverter"}
INFERRED = STRUCTS | {"output.schema.infer.value": "true"}


class Store:
    """A Schema Registry in memory."""

    def __init__(self):
        self.schemas, self.subjects, self.calls = [], set(), 0

    def register(self, subject, schema):
        self.schemas += [] if schema in self.schemas else [schema]
        self.subjects.add((subject, schema))
        return self.look_up(subject, schema)

    def look_up(self, subject, schema):
        self.calls += 1
        return self.schemas.index(schema) if (subject, schema) in self.subjects else None

    def fetch(self, schema_id):
        return self.schemas[schema_id]


def formatter(name):
    return {"output.json.formatter": f"com.mongodb.kafka.connect.source.json.formatter.{name}Json"}


def mapping_of(properties):
    scope = {"connection.uri": "mongodb://127.0.0.1:1", "database": "shop", "collection": "orders"}
    draft = PLUGIN.translate(scope | STRINGS | properties)
    assert draft.findings == []
    return Mapping.model_validate(draft.mapping)


def format_of(properties, store=None):
    return format_for(Binding(mapping_of(properties), "shop", "orders", "shop.orders", schemas=store))


def sent(encoded):
    """The topic, key and value of each record."""
    if encoded.written is not None:
        return [each[1:4] for each in encoded.written]
    return [("shop.orders", encoded.keys[index], value) for index, value in encoded.records()]
