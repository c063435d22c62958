"""Applies a mapping's options to its events, alike for the snapshot and the stream."""

from dataclasses import dataclass, field
from typing import Any, Self

from mongezium.formats import key_style, rawbson
from mongezium.formats.transcode import Style, extract
from mongezium.registry import Mapping
from mongezium.source.connection import Client
from mongezium.source.events import DOCUMENT
from mongezium.source.shardkeys import document_keys, key_fields

Event = dict[str, bytes]


@dataclass(frozen=True)
class Shaper:
    key_style: Style = Style.KEY
    key_fields: tuple[str, ...] = ("_id",)
    # What a document must meet to be on the topic.
    conditions: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, client: Client, db: str, collection: str, mapping: Mapping) -> Self:
        fields = key_fields(client, db, collection) if mapping.key == "documentKey" else ("_id",)
        return cls(key_style(mapping), fields)

    @property
    def ids_repeat(self) -> bool:
        return len(self.key_fields) > 1

    def keys(self, documents: list[bytes]) -> list[bytes]:
        """What tells these documents apart."""
        if self.ids_repeat:
            documents = document_keys(documents, self.key_fields)
        return [key for (key,) in extract(documents, (((), self.key_style if self.ids_repeat else Style.KEY),))]

    def reads(self, events: list[bytes]) -> list[bytes]:
        return self.changes(events)

    def changes(self, events: list[bytes]) -> list[bytes]:
        if not self.ids_repeat:
            return events
        return [rawbson.document(each) for event in events for each in self._rekeyed(rawbson.elements(event))]

    def _rekeyed(self, event: Event) -> list[Event]:
        before, after = (self._key_of(event.get(image)) for image in ("fullDocumentBeforeChange", "fullDocument"))
        if (
            before
            and after
            and self.keys([event["fullDocumentBeforeChange"][1:]]) != self.keys([event["fullDocument"][1:]])
        ):
            # The document has moved to another key, so the old one must end.
            return [as_delete(event) | {"documentKey": before}, as_insert(event) | {"documentKey": after}]
        looked_up = "incomplete" in event
        return [event | {"documentKey": before or (None if looked_up else after) or event["documentKey"]}]

    def _key_of(self, image: bytes | None) -> bytes | None:
        return DOCUMENT + document_keys([image[1:]], self.key_fields)[0] if image and image[:1] == DOCUMENT else None


def as_delete(event: Event) -> Event:
    return _as("delete", event, "fullDocument")


def as_insert(event: Event) -> Event:
    return _as("insert", event, "fullDocumentBeforeChange")


def _as(operation: str, event: Event, dropped_image: str) -> Event:
    kept = {name: value for name, value in event.items() if name not in (dropped_image, "updateDescription")}
    return kept | {"operationType": rawbson.raw(operation)}
