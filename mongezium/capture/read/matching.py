"""A mapping's `filter` on the stream. Each image gets MongoDB's verdict, as it does in a snapshot."""

from collections.abc import Iterator
from typing import Any

from mongezium.capture.read.conditions import matcher_for
from mongezium.capture.read.events import DOCUMENT, as_delete, as_insert, as_replace
from mongezium.codec import rawbson
from mongezium.codec.matching import Verdict
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.mongo.connection import Client
from mongezium.mongo.given import aggregate, refusal

_IMAGES = ("fullDocumentBeforeChange", "fullDocument")
_KINDS = ((("operationType",), Style.TEXT), *(((name,), Style.TYPE) for name in _IMAGES))
# A query with one of these can read a field that it does not name.
_READS_ANY_FIELD = ("$$ROOT", "$$CURRENT", "$jsonSchema", "$getField")


class Filter:
    def __init__(
        self, client: Client, db: str, query: dict[str, Any], collation: dict[str, Any] | None, partial_updates: bool
    ) -> None:
        """`partial_updates` says that the record of an update holds only the fields that changed."""
        self._client = client
        self._db = db
        self._stages = [{"$match": query}]
        self._matcher = matcher_for(query, collation)
        self._options = {"collation": collation} if collation else {}
        self._deciding = {name.encode() for name in _fields_read(query)} if partial_updates else set()

    def check(self, namespace: str, setting: str = "filter") -> None:
        if reason := refusal(self._client, self._db, self._stages, **self._options):
            cause = f"{namespace}: MongoDB refuses its `{setting}`: {reason}."
            raise Fault("filter_invalid", cause, "Write it as for find().")

    def changes(self, events: list[bytes]) -> list[bytes]:
        """A document that leaves the filter is deleted, and one that enters it is inserted."""
        rows = extract(events, _KINDS)
        kept = []
        for event, (operation, _, _), before, after in zip(events, rows, *self._verdicts(events, rows), strict=True):
            # Without its image, the document may have been on the topic.
            was = operation != "insert" and before is not False
            stays = was if after is None else after
            if operation in ("insert", "delete"):
                kept += [event] if stays else []
            elif was and stays:
                kept.append(self._whole_if_entering(event) if after and before is None else event)
            elif was or stays:
                kept.append(rawbson.document((as_delete if was else as_insert)(rawbson.elements(event))))
        return kept

    def _verdicts(self, events: list[bytes], rows: list[tuple[Any, ...]]) -> list[list[Verdict]]:
        """For each of the two images, whether it matches. None where an event lacks it."""
        columns: list[list[Verdict]] = []
        doubtful = []
        for place, name in enumerate(_IMAGES, 1):
            present = [index for index, row in enumerate(rows) if row[place] == DOCUMENT[0]]
            column: list[Verdict] = [None] * len(events)
            if present and self._matcher:
                column = self._matcher.verdicts(events, (name,))
            if left := [index for index in present if column[index] is None]:
                images = extract([events[index] for index in left], [((name,), Style.RAW)])
                doubtful += [(column, index, image) for index, (image,) in zip(left, images, strict=True)]
            columns.append(column)
        matching = self._matching({image for _, _, image in doubtful})
        for column, index, image in doubtful:
            column[index] = image in matching
        return columns

    def _whole_if_entering(self, event: bytes) -> bytes:
        """A consumer that never had the document could not build it from the changed fields."""
        fields = rawbson.elements(event) if self._deciding else {}
        changed = fields.get("updateDescription")
        entering = changed and any(name in changed for name in self._deciding)
        return rawbson.document(as_replace(fields)) if entering else event

    def _matching(self, images: set[bytes]) -> set[bytes]:
        # The images come back whole: any label on them could change what the query sees.
        documents = (each[1:] for each in images)
        found = aggregate(self._client, self._db, documents, self._stages, **self._options)
        matching = {DOCUMENT + each for each in found}
        if not matching <= images:
            cause = f"MongoDB altered a document of database {self._db} while it applied `filter`."
            raise Fault("filter_failed", cause, "Nothing is lost. Report this, with MongoDB's version.")
        return matching


def _fields_read(query: object) -> Iterator[str]:
    """The top-level fields that a query may read. The empty name stands for all."""
    if isinstance(query, dict):
        for name, value in query.items():
            yield from _fields_read(name if name in _READS_ANY_FIELD else f"${name}")
            yield from _fields_read(value)
    elif isinstance(query, list):
        for each in query:
            yield from _fields_read(each)
    elif isinstance(query, str) and query.startswith("$"):
        yield "" if query.startswith(_READS_ANY_FIELD) else query[1:].partition(".")[0]
