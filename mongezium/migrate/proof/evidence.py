"""What MongoDB has of the documents that some records were made from, as change events."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bson.raw_bson import RawBSONDocument
from more_itertools import chunked

from mongezium.capture.read.events import DOCUMENT, EventMaker, find_by_keys
from mongezium.capture.read.filter import EventFilter
from mongezium.capture.spec import FeedSpec
from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.migrate.proof.clues import identity
from mongezium.mongo.catalog import inspect_collections
from mongezium.mongo.connection import Client
from mongezium.mongo.shardkeys import document_keys
from mongezium.position import Token

_NEWEST_DOCUMENTS = 40
_CHANGES_PER_DOCUMENT = 5
_NO_UPDATE = rawbson.raw({"updatedFields": {}, "removedFields": [], "truncatedArrays": []})


class Evidence:
    """Of one collection. Its events have passed what the mapping selects, hides and pipes."""

    def __init__(self, client: Client, spec: FeedSpec, now: Token) -> None:
        self.spec = spec
        self._client = client
        self._now = now
        self._filter = EventFilter.of(client, spec.db, spec.collection, spec.mapping)
        collection = inspect_collections(client, spec.db, [spec.collection]).get(spec.collection)
        self._uuid = {"collectionUUID": b"\x05\x10\0\0\0\x04" + collection.uuid} if collection else {}
        # By the `identity` of their ids.
        self._documents: dict[bytes, bytes] = {}
        self._changes: dict[bytes, list[bytes]] = defaultdict(list)
        self._results: dict[tuple[bytes, ...], list[bytes]] = {}
        self._makers: dict[Token, EventMaker] = {}

    def look_up(self, ids: Iterable[bytes]) -> None:
        for some in chunked(ids, 500):
            keys = [rawbson.document({"_id": each}) for each in some]
            self._keep(find_by_keys(self._client, self.spec.db, self.spec.collection, keys, {})[0])

    def look_at_newest(self) -> None:
        collection: Any = self._client[self.spec.db][self.spec.collection]
        raw = collection.with_options(collection.codec_options.with_options(document_class=RawBSONDocument))
        self._keep([bytes(each.raw) for each in raw.find(sort=[("_id", -1)], limit=_NEWEST_DOCUMENTS)])

    def add_changes(self, events: list[bytes]) -> None:
        for event, (raw_id,) in zip(events, extract(events, ((("documentKey", "_id"), Style.RAW),)), strict=True):
            if raw_id:
                self._changes[identity(raw_id)].append(event)

    def knows(self, document: bytes) -> bool:
        return document in self._documents or document in self._changes

    def changes(self, document: bytes) -> list[bytes]:
        """The last changes of the document with this identity, as MongoDB reported them."""
        events = self._changes.get(document, [])
        return self._passed(self._filter.changes, *events[:1], *events[1:][-_CHANGES_PER_DOCUMENT:])

    def imagined(self, document: bytes, token: Token | None) -> list[bytes]:
        """An event of each kind for that document, as it is now or was last seen."""
        return self._events_of(self._last_seen(document), token)

    def raw_id(self, document: bytes) -> bytes:
        return rawbson.elements(self._last_seen(document))["_id"]

    def bare(self, raw_id: bytes, token: Token | None = None) -> list[bytes]:
        """An event of each kind for a document that has nothing but this id."""
        return self._events_of(rawbson.document({"_id": raw_id}), token)

    def everything(self) -> Iterator[list[bytes]]:
        for document in {**self._documents, **self._changes}:
            yield self.changes(document) + self.imagined(document, None)

    def _last_seen(self, document: bytes) -> bytes:
        if found := self._documents.get(document):
            return found
        events = [rawbson.elements(each) for each in reversed(self._changes[document])]
        images = (event.get(name, b"") for name in ("fullDocument", "documentKey") for event in events)
        return next(each[1:] for each in images if each[:1] == DOCUMENT)

    def _keep(self, documents: list[bytes]) -> None:
        self._documents |= {identity(rawbson.elements(each)["_id"]): each for each in documents}

    def _copied(self, reads: list[bytes]) -> list[bytes]:
        return self._filter.copied(self._filter.reads(reads))

    def _passed(self, step: Callable[[list[bytes]], list[bytes]], *events: bytes) -> list[bytes]:
        """A step may ask MongoDB, and the same events are tried with several converters."""
        if events and events not in self._results:
            try:
                self._results[events] = step(list(events))
            except Fault as fault:
                if fault.code != "pipeline_failed":
                    raise
                # A user's stages need not cope with an event that was imagined.
                apart = events if events[1:] else ()
                self._results[events] = [one for each in apart for one in self._passed(step, each)]
        return self._results.get(events, [])

    def _events_of(self, document: bytes, token: Token | None) -> list[bytes]:
        token = token or self._now
        # A maker stamps its events with its own time, so the same one must make them again.
        maker = self._makers.setdefault(token, EventMaker(self.spec.db, self.spec.collection, token))
        [read] = maker.reads([document], [rawbson.elements(document)["_id"]])
        [key] = document_keys([document], self._filter.key_fields)
        after = rawbson.elements(read) | self._uuid | {"documentKey": DOCUMENT + key}
        before = {"fullDocumentBeforeChange": after["fullDocument"]}
        kinds = {
            "insert": after,
            "update": after | before | {"updateDescription": _NO_UPDATE},
            "replace": after | before,
            "delete": {name: value for name, value in after.items() if name != "fullDocument"} | before,
        }
        changes = [rawbson.document(event | {"operationType": rawbson.raw(kind)}) for kind, event in kinds.items()]
        return self._passed(self._copied, read) + self._passed(self._filter.changes, *changes)
