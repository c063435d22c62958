"""A Schema Registry, through confluent-kafka's client."""

from mongezium.registry.avro import SchemaRegistry


class Schemas:
    def __init__(self, settings: SchemaRegistry) -> None:
        raise NotImplementedError

    def register(self, subject: str, schema: str) -> int:
        raise NotImplementedError

    def look_up(self, subject: str, schema: str) -> int | None:
        raise NotImplementedError

    def fetch(self, schema_id: int) -> str:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError
