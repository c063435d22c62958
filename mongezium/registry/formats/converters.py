"""A mapping's `converters`: how keys, values and headers become bytes, in Kafka Connect's terms."""

from typing import Literal

from pydantic import field_validator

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
    encoding: Literal["UTF-8", "UTF-16", "UTF-16BE", "UTF-16LE", "ISO-8859-1", "US-ASCII"] = "UTF-8"
    """For `string`: the character set."""
    delegate: "ConverterSettings | None" = None
    """For `bytes`: writes whatever is not bytes, as in Debezium's BinaryDataConverter."""


class Converters(Settings):
    """Each takes the place of what the format's own options say about its part of a record."""

    key: ConverterSettings | None = None
    value: ConverterSettings | None = None
    header: ConverterSettings | None = None
    """By default, as Kafka Connect's SimpleHeaderConverter."""

    @field_validator("header")
    @classmethod
    def _check_header(cls, header: ConverterSettings) -> ConverterSettings:
        if "avro" in (header.type, header.delegate and header.delegate.type):
            raise ValueError("Headers cannot be written in Avro. Use json, string or bytes, or remove this.")
        return header
