"""A connector's `key.converter`, `value.converter` and `header.converter`."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from mongezium.connect.avro import read_avro_converter
from mongezium.connect.plugin import Draft
from mongezium.connect.reading import Reader
from mongezium.registry.formats.converters import ConverterSettings
from mongezium.registry.problems import quoted

Role = Literal["key", "value"]
Kind = Literal["json", "string", "bytes", "avro"]

CLASSES: dict[str, Kind] = {
    "org.apache.kafka.connect.json.JsonConverter": "json",
    "org.apache.kafka.connect.storage.StringConverter": "string",
    "org.apache.kafka.connect.converters.ByteArrayConverter": "bytes",
    "io.confluent.connect.avro.AvroConverter": "avro",
    "io.debezium.converters.BinaryDataConverter": "bytes",
    # Its earlier names.
    "io.debezium.converters.ByteArrayConverter": "bytes",
    "io.debezium.converters.ByteBufferConverter": "bytes",
}
_SIMPLE_HEADERS = "org.apache.kafka.connect.storage.SimpleHeaderConverter"
_ENCODINGS = get_args(ConverterSettings.model_fields["encoding"].annotation)
_DELEGATE = "delegate.converter.type"
_OPTIONS: dict[Kind, tuple[str, ...]] = {
    "json": ("schemas.enable", "decimal.format", "replace.null.with.default"),
    "string": ("converter.encoding",),
    "bytes": (),
}
_WITHOUT_EFFECT = ("schemas.enable", "schemas.cache.size", "schema.content", "converter.type", "plugin.version")


@dataclass(frozen=True)
class Converter:
    kind: Kind
    # Whether JsonConverter wraps each record in `schema` and `payload`.
    schemas: bool = False
    decimal_format: Literal["base64", "numeric"] = "base64"
    replace_null_with_default: bool = True
    # What writes the values that are not bytes, for Debezium's BinaryDataConverter.
    delegate: "Converter | None" = None
    # StringConverter's character set.
    encoding: str = "UTF-8"

    @property
    def settings(self) -> ConverterSettings:
        return ConverterSettings.model_validate(self.written)

    @property
    def written(self) -> dict[str, Any]:
        """As an entry of a mapping's `converters`."""
        options = {
            "schemas": self.schemas or None,
            "decimalFormat": None if self.decimal_format == "base64" else self.decimal_format,
            "replaceNullWithDefault": None if self.replace_null_with_default else False,
            "encoding": None if self.encoding == "UTF-8" else self.encoding,
            "delegate": self.delegate and self.delegate.written,
        }
        return {"type": self.kind} | {key: value for key, value in options.items() if value is not None}


@dataclass(frozen=True)
class Converters:
    key: Converter
    value: Converter


def read_converters(reader: Reader) -> Converters:
    """Call this after the transforms are read. It sets `converters` for what no format's own options can say."""
    key, value = _of_role(reader, "key"), _of_role(reader, "value")
    for role, converter in (("key", key), ("value", value)):
        if (
            converter.decimal_format != "base64"
            or not converter.replace_null_with_default
            or converter.encoding != "UTF-8"
        ):
            set_converter(reader.draft, role, converter)
    if key.kind == "avro" and value.kind != "avro":
        set_converter(reader.draft, "key", key)
    _read_headers(reader)
    return Converters(key, value)


def set_converter(draft: Draft, role: str, converter: Converter) -> None:
    draft.mapping.setdefault("converters", {})[role] = converter.written
    draft.properties[f"converters.{role}"] = f"{role}.converter"
    draft.properties.setdefault("converters", f"{role}.converter")


def _of_role(reader: Reader, role: Role) -> Converter:
    name = f"{role}.converter"
    if reader.text(name):
        return _named(reader, name, role)
    # Connect reads a converter's options only from where the converter is named.
    cause = "This is not set, and the old worker's setting is unknown, so JsonConverter with schemas is assumed."
    ignored = f" As in Kafka Connect, `{name}.*` has no effect without it." if reader.under(f"{name}.") else ""
    cure = f"Copy `{name}` and its options from the worker's properties, or give those to `convert`."
    reader.warn(name, f"{cause}{ignored} {cure}")
    return Converter("json", schemas=True)


def _read_headers(reader: Reader) -> None:
    name = "header.converter"
    if reader.text(name).lower() in ("", *map(str.lower, _spellings(_SIMPLE_HEADERS))):
        for option in reader.under(f"{name}."):
            reader.warn(f"{name}.{option}", "SimpleHeaderConverter has no options, and ignores this.")
    elif reader.draft.mapping.keys() & {"transforms", "outbox"}:
        set_converter(reader.draft, "header", _named(reader, name, None))
    else:
        reader.warn(name, "No transform adds a header, so this has nothing to write.")


def _named(reader: Reader, name: str, role: Role | None, is_delegate: bool = False) -> Converter:
    """`role` is None for headers."""
    given = reader.text(name)
    class_name = next((each for each in CLASSES if given in _spellings(each)), "")
    kind = CLASSES.get(class_name)
    if kind == "avro" and role:
        read_avro_converter(role, reader.under(f"{name}."), reader.draft, name)
        return Converter(kind)
    if kind is None or kind == "avro":
        last = "AvroConverter" if role else "SimpleHeaderConverter"
        supported = f"JsonConverter, StringConverter, ByteArrayConverter, BinaryDataConverter or {last}"
        reader.refuse(name, f"{quoted(given)} is not supported. Use {supported}.")
        return Converter("json")
    delegates = class_name.startswith("io.debezium.") and not is_delegate and reader.text(f"{name}.{_DELEGATE}")
    for option in reader.under(f"{name}."):
        if option in _OPTIONS[kind] or (delegates and option.startswith(_DELEGATE)):
            continue
        if option in _WITHOUT_EFFECT or option.startswith(("schema.registry.", _DELEGATE)):
            reader.warn(f"{name}.{option}", "This changes nothing in what the converter writes.")
        else:
            reader.warn_unknown([f"{name}.{option}"], [f"{name}.{each}" for each in _OPTIONS[kind]])
    if kind == "json":
        numeric = reader.choice(f"{name}.decimal.format", "BASE64", "NUMERIC") == "NUMERIC"
        return Converter(
            kind,
            reader.flag(f"{name}.schemas.enable", default=True),
            "numeric" if numeric else "base64",
            reader.flag(f"{name}.replace.null.with.default", default=True),
        )
    if kind == "string":
        encoding = reader.choice(f"{name}.converter.encoding", *_ENCODINGS, "UTF8")
        return Converter(kind, encoding="UTF-8" if encoding == "UTF8" else encoding)
    return Converter(kind, delegate=_named(reader, f"{name}.{_DELEGATE}", role, True) if delegates else None)


def _spellings(class_name: str) -> tuple[str, ...]:
    short = class_name.rpartition(".")[2]
    return class_name, short, short.removesuffix("Converter")
