"""What MongoDB's source connector hands to the first transform."""

from collections.abc import Iterator

from mongezium.errors import Fault
from mongezium.records.base import Binding, Encoded
from mongezium.records.data import NULL, STRING, Datum, Record
from mongezium.records.formats.change_stream.batch import Outputs
from mongezium.records.formats.change_stream.output import Output
from mongezium.records.formats.change_stream.struct import STRUCTS
from mongezium.records.sources import Source

_NOT_TEXT = ("bson", *STRUCTS)


class ChangeStreamSource(Source):
    """The format decides which events have a record, and writes its JSON. Structs and BSON are made here."""

    def __init__(self, binding: Binding) -> None:
        mapping = binding.mapping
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
        outputs = Outputs(self._output, events)
        for index, written in encoded.records():
            try:
                topic = outputs.topic(index) if self._routed else self.topic
                key = outputs.key(index) if self._own_key else self.key(encoded.keys[index])
                if written is None:
                    value = NULL
                else:
                    own = outputs.value(index, as_struct=self._avro_value) if self._own_value else None
                    value = own or self.value(written)
            except Fault as fault:
                encoded.refuse(index, fault)
            else:
                yield index, Record(topic, key, value, event=events[index])

    def key(self, written: bytes) -> Datum:
        return Datum(STRING, written.decode()) if self._text or self._avro_key else super().key(written)

    def value(self, written: bytes) -> Datum:
        return Datum(STRING, written.decode()) if self._text or self._avro_value else super().value(written)
