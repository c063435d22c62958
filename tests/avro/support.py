"""A stand-in Schema Registry for what a real one cannot be made to do, and Confluent's own reader."""

import bson
from bson import DatetimeMS, Timestamp
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from mongezium.kafka.schemas import Schemas
from mongezium.records import Binding, format_for
from mongezium.registry import Mapping
from mongezium.registry.avro import SchemaRegistry
from mongezium.sandbox.light_registry import StandIn as StandIn
from mongezium.worker.loading import CHECKS

TOKEN = {"_data": "8200000064000000072B042C0100296E5A1004"}


def store(url, **settings):
    return Schemas(SchemaRegistry.model_validate({"url": url, **settings}))


def mapping(**options):
    return Mapping.model_validate(
        {"name": "orders", "namespace": "shop.orders", "topic": "t", **options}, context={"checks": CHECKS}
    )


def made(url, *, prepared=True, **options):
    format_ = format_for(Binding(mapping(encoding="avro", **options), "shop", "orders", "t", schemas=store(url)))
    if prepared:
        format_.prepare()
    return format_


def deserialized(url, values, field=MessageField.VALUE):
    with SchemaRegistryClient({"url": url, "ssl.ca.location": False}) as client:
        read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
        return [read(value, SerializationContext("t", field)) for value in values]


def event(operation, before=None, after=None, **fields):
    head = {"_id": TOKEN, "clusterTime": Timestamp(100, 7), "wallTime": DatetimeMS(100_250), "documentKey": {"_id": 1}}
    images = {"fullDocumentBeforeChange": before, "fullDocument": after}
    return bson.encode({**head, "operationType": operation, **images, **fields})


def record(name="Order", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": each} for key, each in fields.items()]}
