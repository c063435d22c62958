"""The keys, values and topics of a batch of events in Kafka Connect's data model."""

from functools import cached_property

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import Style, extract
from mongezium.records.data import Datum
from mongezium.records.formats.change_stream.output import Output, Shown
from mongezium.records.formats.change_stream.shown import received_documents
from mongezium.records.formats.change_stream.struct import STRUCTS


class Outputs:
    """What `Output` gives for the event of each index, or the `Fault` that it raises.

    Nothing is worked out until it is asked for, and structs are then written for the whole batch at once.
    """

    def __init__(self, output: Output, events: list[bytes]) -> None:
        self._output, self._events = output, events
        self._options = output.mapping.change_stream

    def topic(self, index: int) -> str:
        return self._output.topic(self._members(index))

    def key(self, index: int) -> Datum:
        if self._options.key_wrapping in STRUCTS and (key := self._keys[index]):
            return key
        return self._output.key(self._members(index))

    def value(self, index: int, *, as_struct: bool = False) -> Datum | None:
        """None if the event has no record of its own. `as_struct` overrides `valueWrapping`."""
        if (document := self._documents[index]) is None:
            return None
        if as_struct or self._options.value_wrapping in STRUCTS:
            return self._structs[index] or self._output.struct(document)
        return self._output.value(document)

    def _members(self, index: int) -> Shown:
        return rawbson.elements(self._received[index])

    @cached_property
    def _received(self) -> list[bytes]:
        return received_documents(self._output.mapping, self._events)

    @cached_property
    def _documents(self) -> list[bytes | None]:
        if not self._options.document_only:
            return list(self._received)
        images = extract(self._received, [(("fullDocument",), Style.RAW)])
        return [image[1:] if image and image[0] == Kind.DOCUMENT else None for (image,) in images]

    @cached_property
    def _keys(self) -> list[Datum | None]:
        return self._output.key_writer.datums(self._received)

    @cached_property
    def _structs(self) -> list[Datum | None]:
        return self._output.value_writer.datums([each or b"" for each in self._documents])
