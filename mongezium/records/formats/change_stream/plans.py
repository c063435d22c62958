"""Writes batches of structs natively, by a plan that is made once for each schema."""

from typing import NamedTuple

from cachetools import LRUCache

from mongezium.codec.typed import Described, StructPlan, inferred_shapes, struct_plan, write_structs
from mongezium.records.base import Binding
from mongezium.records.data import DECIMAL, DataError, Datum, Schema
from mongezium.records.formats.change_stream.inference import Inference
from mongezium.records.formats.change_stream.text import bare_style, has_old_exponents
from mongezium.records.serialisers.json_converter import JsonConverter, lazily
from mongezium.registry.formats.converters import ConverterSettings

# A shape takes a few bytes for each field. So this keeps 256 schemas, or fewer if they are wide.
_CACHED_BYTES, _LEAST_BYTES = 256 << 10, 1 << 10


class _Planned(NamedTuple):
    schema: Schema
    plan: StructPlan | None
    # What it counts for in the cache.
    size: int = 0


class StructWriter:
    def __init__(self, binding: Binding, schema: Schema | Inference) -> None:
        self._style, self._old_exponents = bare_style(binding), has_old_exponents(binding.mapping.change_stream)
        self._json = JsonConverter(ConverterSettings(), "value", binding)
        self._source = schema if isinstance(schema, Inference) else _Planned(schema, self._plan(schema))
        self._by_shape: LRUCache[bytes, _Planned] = LRUCache(_CACHED_BYTES, lambda each: each.size)

    def datums(self, documents: list[bytes]) -> list[Datum | None]:
        """Each with its JSON, from which converters work. None leaves a document to Python, as for every misfit."""
        source = self._source
        planned = self._inferred(source, documents) if isinstance(source, Inference) else [source] * len(documents)
        pairs = zip(planned, write_structs(documents, [each and each.plan for each in planned]), strict=True)
        return [lazily(each.schema, payload) if each and payload else None for each, payload in pairs]

    def _inferred(self, inference: Inference, documents: list[bytes]) -> list[_Planned | None]:
        shapes = inferred_shapes(documents, merges=inference.merges)
        examples = dict(zip(shapes, documents, strict=True))
        found = {shape: self._of_shape(inference, shape, each) if shape else None for shape, each in examples.items()}
        return [found[shape] for shape in shapes]

    def _of_shape(self, inference: Inference, shape: bytes, example: bytes) -> _Planned:
        if (planned := self._by_shape.get(shape)) is None:
            schema = inference.schema(example)
            planned = _Planned(schema, self._plan(schema), min(max(len(shape), _LEAST_BYTES), _CACHED_BYTES))
            self._by_shape[shape] = planned
        return planned

    def _plan(self, schema: Schema) -> StructPlan | None:
        return struct_plan(self._described(schema), self._style, old_exponents=self._old_exponents)

    def _described(self, schema: Schema) -> Described:
        if schema.name == DECIMAL and schema.type == "bytes":
            return "decimal", schema.optional, int(dict(schema.parameters)["scale"])
        if schema.items:
            return schema.type, schema.optional, self._described(schema.items)
        fields = [(name, self._described(each), self._absent(each)) for name, each in schema.fields]
        return schema.type, schema.optional, fields

    def _absent(self, schema: Schema) -> bytes | None:
        if schema.default is None:
            return b"null" if schema.optional else None
        try:
            return self._json.write("", Datum(schema, schema.default))
        except DataError:
            # The record that needs this default gets the error.
            return None
