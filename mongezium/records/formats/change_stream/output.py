"""One event's key, value and topic in Kafka Connect's data model, as the connector makes them."""

from functools import cached_property, lru_cache

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.records.base import Binding
from mongezium.records.data import STRING, Datum, Schema
from mongezium.records.formats.change_stream.conversion import Mismatch, converted, looked_up, members_of, text_of
from mongezium.records.formats.change_stream.inference import Inference
from mongezium.records.formats.change_stream.plans import StructWriter
from mongezium.records.formats.change_stream.schemas import KEY_SCHEMA, given_schema, value_schema
from mongezium.records.formats.change_stream.struct import STRUCTS
from mongezium.records.formats.change_stream.text import bare_style, respelled
from mongezium.registry import expressions, names
from mongezium.registry.options.rewrites import rewritten

Shown = dict[str, bytes]

_BYTES = Schema("bytes")
_VALUE = ("v",)


class Output:
    """Its methods take what `as_received` gives, and raise a `Fault` for an event that cannot become a record."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self.mapping, self._namespace = binding, binding.mapping, binding.namespace
        self._options = options = binding.mapping.change_stream
        self._rewrites = binding.mapping.topic_rewrites
        self._style = bare_style(binding)
        self._only_id = binding.key_style is Style.KEY
        version, key, value = options.version, options.key_schema, options.value_schema
        self._key_schema = given_schema(key, version) if key else KEY_SCHEMA
        self._value_schema = given_schema(value, version) if value else value_schema(version)
        self._inference = Inference(version) if options.infer_schema else None
        self._topic = lru_cache(1000)(self._new_topic)

    @cached_property
    def key_writer(self) -> StructWriter:
        return StructWriter(self._binding, self._key_schema)

    @cached_property
    def value_writer(self) -> StructWriter:
        return StructWriter(self._binding, self._inference or self._value_schema)

    def key(self, shown: Shown) -> Datum:
        wrapping = self._options.key_wrapping
        if wrapping in STRUCTS:
            return self._struct("key", self._key_schema, rawbson.document(shown))
        if self._options.token_as_key or "documentKey" not in shown:
            key = rawbson.document({"_id": shown.get("_id", bytes([Kind.NULL]))})
        elif shown["documentKey"][0] != Kind.DOCUMENT:
            cause = "its pipeline leaves a `documentKey` that is not a document, so it has no key"
            raise Fault("event_unusable", f"{self._namespace}: {cause}.", "Correct the pipeline.")
        else:
            key = shown["documentKey"][1:]
            if self._only_id and "_id" in (fields := rawbson.elements(key)):
                key = rawbson.document({"_id": fields["_id"]})
        return Datum(_BYTES, key) if wrapping == "bson" else Datum(STRING, self.text(key).decode())

    def document(self, shown: Shown) -> bytes | None:
        """What the value is made of. None if the event has no record of its own."""
        if not self._options.document_only:
            return rawbson.document(shown)
        image = shown.get("fullDocument")
        return image[1:] if image and image[0] == Kind.DOCUMENT else None

    def value(self, document: bytes) -> Datum:
        wrapping = self._options.value_wrapping
        if wrapping in STRUCTS:
            return self.struct(document)
        return Datum(_BYTES, document) if wrapping == "bson" else Datum(STRING, self.text(document).decode())

    def struct(self, document: bytes) -> Datum:
        return self._struct("value", self._inference or self._value_schema, document)

    def text(self, document: bytes) -> bytes:
        return self._spelled(Kind.DOCUMENT, document)

    def topic(self, shown: Shown) -> str:
        """For a mapping with `changeStream.topics`."""
        return self._topic(
            rawbson.document({name: shown[name] for name in ("ns", "ns.db", "ns.coll") if name in shown})
        )

    def _new_topic(self, naming: bytes) -> str:
        found = (looked_up(members_of(naming), path) for path in ("ns.db", "ns.coll"))
        db, collection = (text_of(each[1]) if each and each[0] == Kind.STRING else "" for each in found)
        try:
            if not (db and self._options.topics):
                raise ValueError("It leaves no `ns.db`.")
            return names.checked_topic(rewritten(self._options.topics.topic(db, collection), self._rewrites))
        except (ValueError, expressions.TooSlow) as error:
            cause = f"{self._namespace}: the pipeline gives an event no topic. {error}"
            raise Fault(
                "event_unusable", cause, "Have the pipeline keep `ns`, or drop the event with $match."
            ) from None

    def _struct(self, role: str, schema: Schema | Inference, document: bytes) -> Datum:
        try:
            known = schema if isinstance(schema, Schema) else schema.schema(document)
            return Datum(known, converted(known, Kind.DOCUMENT, document, self._spelled))
        except Mismatch as mismatch:
            raise Fault(
                "schema_mismatch",
                f"{self._namespace}: a record's {role} does not fit its schema: "
                f"its field {'.'.join(mismatch.path)[:300]!r} {mismatch.why}.",
                f"Change `changeStream.{role}Schema` (a connector's `output.schema.{role}`), "
                "or set `onError: dead_letter` to go on without this record.",
            ) from None

    def _spelled(self, kind: int, data: bytes) -> bytes:
        [(text,)] = extract([rawbson.join([(b"v", bytes([kind]) + data)])], [(_VALUE, self._style)])
        return respelled(text or b"null", self._options)
