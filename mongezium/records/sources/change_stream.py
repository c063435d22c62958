"""What MongoDB's source connector hands to the first transform."""

from collections.abc import Iterator

from mongezium.errors import Fault
from mongezium.records.base import Binding, Encoded
from mongezium.records.data import NULL, STRING, Datum, Record
from mongezium.records.formats.change_stream.output import Output, Shown
from mongezium.records.formats.change_stream.shown import as_received
from mongezium.records.formats.change_stream.struct import STRUCTS
from mongezium.records.sources import Source

_NOT_TEXT = ("bson", *STRUCTS)


class ChangeStreamSource(Source):
    """The format decides which events have a record, and writes its JSON. Structs and BSON are made here."""

    def __init__(self, binding: Binding) -> None:
        mapping = self._mapping = binding.mapping
        options = mapping.change_stream
        as_text = options.model_copy(update={"key_wrapping": "none", "value_wrapping": "none"})
        super().__init__(binding, change_stream=as_text)
        self._output = Output(binding)
        # Without a formatter a record is JSON without a schema, which Avro has no good form for.
        self._avro_key, self._avro_value = (
            options.formatter == "none" and mapping.converter(role).type == "avro" for role in ("key", "value")
        )
        self._text = options.formatter != "none"
        self._own_key = options.key_wrapping in _NOT_TEXT
        self._own_value = options.value_wrapping in _NOT_TEXT or (self._avro_value and not options.document_only)
        self._routed = options.routed

    def records(self, events: list[bytes], encoded: Encoded) -> Iterator[tuple[int, Record]]:
        needs_event = self._own_key or self._own_value or self._routed
        for index, written in encoded.records():
            shown = as_received(self._mapping, events[index]) if needs_event else {}
            try:
                topic = self._output.topic(shown) if self._routed else self.topic
                key = self._output.key(shown) if self._own_key else self.key(encoded.keys[index])
                value = NULL if written is None else self._value(shown, written)
            except Fault as fault:
                encoded.refuse(index, fault)
            else:
                yield index, Record(topic, key, value, event=events[index])

    def key(self, written: bytes) -> Datum:
        return Datum(STRING, written.decode()) if self._text or self._avro_key else super().key(written)

    def value(self, written: bytes) -> Datum:
        return Datum(STRING, written.decode()) if self._text or self._avro_value else super().value(written)

    def _value(self, shown: Shown, written: bytes) -> Datum:
        if not (self._own_value and (document := self._output.document(shown))):
            return self.value(written)
        return self._output.struct(document) if self._avro_value else self._output.value(document)
