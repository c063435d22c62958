"""The base of the options that change any format's records in bulk."""

from mongezium.records.base import Binding, Change, Encoded, Format


class Wrapper(Format):
    """Wraps a format, and passes on whatever it does not override.

    One that changes keys or values also overrides the methods that read them back, for sweeps and `verify`.
    """

    def __init__(self, inner: Format, binding: Binding) -> None:
        self.inner = inner
        self.blind_spot = inner.blind_spot

    def prepare(self) -> None:
        self.inner.prepare()

    def prepare_to_compare(self) -> None:
        self.inner.prepare_to_compare()

    def encode(self, events: list[bytes]) -> Encoded:
        return self.inner.encode(events)

    def document_key(self, key: bytes) -> bytes:
        return self.inner.document_key(key)

    def document_keys(self, key: bytes) -> list[bytes]:
        return self.inner.document_keys(key)

    def read(self, value: bytes) -> Change:
        return self.inner.read(value)

    def is_deletion(self, value: bytes) -> bool:
        return self.inner.is_deletion(value)
