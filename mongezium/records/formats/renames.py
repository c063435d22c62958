"""A mapping's `fields.rename`."""

from mongezium.codec.renaming import Rename, Renamer
from mongezium.errors import Fault
from mongezium.records.base import Binding, Encoded, Format
from mongezium.records.formats.wrapper import Wrapper
from mongezium.records.keys import key_text


class Renames(Wrapper):
    def __init__(self, inner: Format, binding: Binding) -> None:
        super().__init__(inner, binding)
        assert binding.mapping.fields
        self._namespace = binding.namespace
        renames = binding.mapping.fields.rename.items()
        self._renamer = Renamer([Rename(tuple(path.split(".")), name) for path, name in renames])

    def encode(self, events: list[bytes]) -> Encoded:
        renamed, taken = self._renamer.apply(events)
        encoded = self.inner.encode(renamed)
        for index, why in taken.items():
            cause = f"{self._namespace}: in the document with key {key_text(encoded.keys[index])[:200]}, {why}."
            cure = "Choose another name, or exclude that field. Or set `onError: dead_letter` to go on without it."
            encoded.refuse(index, Fault("rename_failed", cause, cure))
        return encoded
