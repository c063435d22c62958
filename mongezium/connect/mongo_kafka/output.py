"""What the connector's records hold, and in which form: its `output.*` and `change.stream.*`, and its converters."""

from typing import Any

from mongezium.connect.framework import Converter
from mongezium.connect.mongo_kafka.versions import DOCUMENT_KEY
from mongezium.connect.reading import Reader
from mongezium.registry.formats.versions import is_before
from mongezium.registry.options.selection import OPERATIONS

AFTER, BEFORE = "change.stream.full.document", "change.stream.full.document.before.change"
ONLY, TOMBSTONE = "publish.full.document.only", "publish.full.document.only.tombstone.on.delete"
EXPANDED, INFER = "change.stream.show.expanded.events", "output.schema.infer.value"
AFTER_MODES = ("default", "updateLookup", "whenAvailable", "required")
BEFORE_MODES = ("default", "off", "whenAvailable", "required")
FORMATS = ("json", "bson", "schema")
FORMATTERS = tuple(
    f"com.mongodb.kafka.connect.source.json.formatter.{name}Json" for name in ("Default", "Extended", "Simplified")
)


def read_output(reader: Reader, operations: list[str]) -> dict[str, Any]:
    """The mapping's `changeStream`, but for what the converters add. Also sets `images` and `tombstone`."""
    options: dict[str, Any] = {"formatter": reader.choice("output.json.formatter", *FORMATTERS).rpartition(".")[2]}
    if reader.version:
        options["version"] = reader.version
    if tuple(operations) != OPERATIONS:
        options["operations"] = operations
    options |= _schemas(reader)
    key_struct = _format(reader, "key") == "schema"
    by_document = reader.flag(DOCUMENT_KEY, default=not is_before(reader.version, 1, 11))
    if (key_struct or not by_document) and "keySchema" not in options:
        options["tokenAsKey"] = True
    if key_struct and reader.text(DOCUMENT_KEY).lower() == "true":
        keys = "follow `output.schema.key`" if "keySchema" in options else "are resume tokens"
        reader.warn(DOCUMENT_KEY, f"This has no effect with `output.format.key=schema`: keys {keys}.")
    if reader.flag(EXPANDED):
        options["expanded"] = True
        reader.warn(EXPANDED, "Changes get their further members. Events such as `createIndexes` get no record.")
    return options | _images(reader, operations, "keySchema" in options)


def _format(reader: Reader, role: str) -> str:
    return reader.choice(f"output.format.{role}", *FORMATS)


def _schemas(reader: Reader) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, role in ((INFER, "value"), ("output.schema.key", "key"), ("output.schema.value", "value")):
        if _format(reader, role) != "schema":
            if name in reader.config:
                reader.warn(name, f"This has no effect on {_format(reader, role).upper()} output.")
        elif name == INFER:
            options |= {"inferSchema": True} if reader.flag(name) else {}
        elif reader.text(name) and role == "value" and options.get("inferSchema"):
            reader.warn(name, f"This has no effect with `{INFER}=true`.")
        elif reader.text(name).lower() not in ("", "false"):
            options[f"{role}Schema"] = reader.text(name)
            reader.draft.properties[f"changeStream.{role}Schema"] = name
    return options


def _images(reader: Reader, operations: list[str], key_schema: bool) -> dict[str, Any]:
    after, before = reader.choice(AFTER, *AFTER_MODES), reader.choice(BEFORE, *BEFORE_MODES).replace("default", "off")
    options: dict[str, Any] = {}
    if reader.flag(ONLY):
        piped = "eventPipeline" in reader.draft.mapping
        # Nothing else can see the pre-image.
        after, before, options["documentOnly"] = "updateLookup", before if piped or key_schema else "off", True
        if reader.flag(TOMBSTONE) and ("delete" in operations or piped):
            reader.set("tombstone", True, TOMBSTONE)
    elif reader.flag(TOMBSTONE):
        reader.warn(TOMBSTONE, f"This has no effect without `{ONLY}=true`.")
    # Neither mode alters a collection, which the connector never does.
    reader.draft.mapping["images"] = "lookup" if (after, before) == ("updateLookup", "off") else "when_available"
    return options | {"fullDocument": after, "fullDocumentBeforeChange": before}


def read_wrapping(reader: Reader, role: str, converter: Converter) -> str:
    """Names the converter in the mapping only where the wrapping does not imply it."""
    form, plain_json = _format(reader, role), converter == Converter("json", converter.schemas)
    if not (form != "bson" and plain_json) and (form, converter) != ("json", Converter("string")):
        reader.draft.mapping.setdefault("converters", {})[role] = converter.written
    if not reader.draft.mapping.get("transforms"):
        if converter == Converter("bytes") and form != "bson":
            cure = f"Set `output.format.{role}=bson`, or use another converter."
            reader.refuse(f"{role}.converter", f"This takes only bytes, and would fail on every record. {cure}")
        elif converter.kind == "string" and form == "bson":
            cause = "StringConverter would write the address of the bytes in Java's memory."
            reader.refuse(f"output.format.{role}", f"{cause} Use ByteArrayConverter, or `json`.")
    if form == "schema":
        return "structWithSchema" if converter.schemas else "struct"
    if form == "json" and plain_json:
        return "schema" if converter.schemas else "string"
    return "bson" if form == "bson" else "none"
