"""A mapping's `converters`: how keys, values and headers become bytes, in Kafka Connect's terms."""

from typing import Literal

from mongezium.registry.values import Settings

Role = Literal["key", "value"]


class ConverterSettings(Settings):
    """One of Kafka Connect's converters."""

    type: Literal["json", "string", "bytes", "avro"] = "json"
    schemas: bool = False
    """For `json`: wrap each record in `schema` and `payload`."""
    decimal_format: Literal["base64", "numeric"] = "base64"
    """For `json`: how a decimal is written."""
    replace_null_with_default: bool = True
    """For `json`: write a field's default in place of null."""
    delegate: "ConverterSettings | None" = None
    """For `bytes`: writes whatever is not bytes, as in Debezium's BinaryDataConverter."""


class Converters(Settings):
    """Each takes the place of what the format's own options say about its part of a record."""

    key: ConverterSettings | None = None
    value: ConverterSettings | None = None
    header: ConverterSettings | None = None
    """By default, as Kafka Connect's SimpleHeaderConverter."""
