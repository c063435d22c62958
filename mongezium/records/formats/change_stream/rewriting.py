"""The records that the format's templates cannot hold, made one at a time."""

from mongezium.errors import Fault
from mongezium.records.base import Binding, Encoded
from mongezium.records.formats.change_stream.output import Output, Shown
from mongezium.records.formats.change_stream.shown import as_received
from mongezium.records.serialisers import converter_for
from mongezium.registry.formats.change_stream import Wrapping
from mongezium.registry.formats.converters import ConverterSettings

_CONVERTERS: dict[Wrapping, ConverterSettings] = {
    "none": ConverterSettings(type="string"),
    **dict.fromkeys(("string", "struct"), ConverterSettings()),
    **dict.fromkeys(("schema", "structWithSchema"), ConverterSettings(schemas=True)),
}


class Rewriter:
    def __init__(self, binding: Binding) -> None:
        self._mapping, self._topic = binding.mapping, binding.topic
        self._options = options = binding.mapping.change_stream
        self._output = Output(binding)
        self._keys = converter_for(_CONVERTERS[options.key_wrapping], "key", binding)
        self._values = converter_for(_CONVERTERS[options.value_wrapping], "value", binding)

    def reshape(self, encoded: Encoded, index: int, event: bytes) -> None:
        """Write a pipeline's output in place of its event."""
        shown = as_received(self._mapping, event)
        self._write(encoded, index, shown, self._output.document(shown))
        if self._options.document_only and self._mapping.tombstone:
            # To the connector, a delete is whatever has no `fullDocument`.
            if "fullDocument" not in shown:
                encoded.ops[index] = "d"
            elif encoded.ops[index] == "d":
                encoded.ops[index] = "u"

    def respell(self, encoded: Encoded, index: int, event: bytes) -> None:
        """Write the same record as the connector's version spells it."""
        shown = as_received(self._mapping, event)
        self._write(encoded, index, shown, encoded.values[index] and self._output.document(shown))

    def _write(self, encoded: Encoded, index: int, shown: Shown, document: bytes | None) -> None:
        try:
            # Without a formatter, keys are those of the default format whatever a pipeline does.
            if self._options.formatter != "none":
                encoded.keys[index] = self._keys.write(self._topic, self._output.key(shown)) or b""
            encoded.values[index] = document and self._values.write(self._topic, self._output.value(document))
        except Fault as fault:
            encoded.refuse(index, fault)
