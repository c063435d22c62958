"""Events as MongoDB's source connector would get them from its own stream or copy, under a mapping's options."""

from collections.abc import Collection
from typing import Any

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import Column, Style, extract
from mongezium.codec.typed import assembled
from mongezium.registry import Mapping
from mongezium.registry.formats.change_stream import ChangeStreamOptions

_DOCUMENT, _NULL = bytes([Kind.DOCUMENT]), bytes([Kind.NULL])
_READ, _INSERT, _UPDATE, _DELETE = map(rawbson.raw, ("read", "insert", "update", "delete"))
_TRUE = rawbson.raw(True)
_AFTER, _BEFORE = "fullDocument", "fullDocumentBeforeChange"
# In MongoDB 8.0's order.
_OF_A_CHANGE = (
    *("txnNumber", "lsid", "_id", "operationType", "clusterTime", "collectionUUID", "wallTime"),
    *(_AFTER, "ns", "documentKey", "updateDescription", _BEFORE),
)
# A copy has these two at its end. A row has a value for each name.
_NAMES = (*_OF_A_CHANGE, _AFTER, "ns")
_COLUMNS: list[Column] = [((name,), Style.RAW) for name in (*_OF_A_CHANGE, "incomplete")]
_IMAGE_COLUMNS: list[Column] = [
    (("operationType",), Style.RAW),
    (("incomplete",), Style.RAW),
    *(((name,), Style.TYPE) for name in (_AFTER, _BEFORE, "collectionUUID")),
]
_OUTPUT_COLUMNS: list[Column] = [(("operationType",), Style.RAW), (("shown",), Style.RAW)]
_INSERT_COLUMNS: list[Column] = [(("operationType",), Style.TEXT), ((_AFTER,), Style.TYPE)]
# An insert's are shown as they are.
_PLAIN_MEMBERS = frozenset(_OF_A_CHANGE) - {"collectionUUID", "updateDescription", _BEFORE}

_Row = tuple[bytes | None, ...]


def as_shown(mapping: Mapping, events: list[bytes], read: Collection[str] | None = None) -> list[bytes]:
    """What the connector's `pipeline` would be given. It has nothing that the worker added or asked for.

    If only the members in `read` matter, an event that has those right is left as it is.
    """
    options = mapping.change_stream
    if read is None or not _PLAIN_MEMBERS.issuperset(read):
        return assembled(_NAMES, [_shown(options, row) for row in extract(events, _COLUMNS)])
    rows = extract(events, _INSERT_COLUMNS)
    others = [index for index, (operation, image) in enumerate(rows) if operation != "insert" or image is None]
    shown = events.copy()
    for index, each in zip(others, as_shown(mapping, [events[index] for index in others]), strict=True):
        shown[index] = each
    return shown


def lacking_required_images(mapping: Mapping, events: list[bytes]) -> set[int]:
    """MongoDB would fail the connector's stream at such an event. The format refuses it, if it gets it unchanged."""
    options = mapping.change_stream
    needs_after, needs_before = options.full_document == "required", options.full_document_before_change == "required"
    if not (needs_after or needs_before):
        return set()
    lacking = set()
    for index, (operation, incomplete, after, before, from_stream) in enumerate(extract(events, _IMAGE_COLUMNS)):
        no_after = _after(options, operation, after and bytes([after]), incomplete) == _NULL
        no_before = _before(options, operation, before and bytes([before])) == _NULL
        # MongoDB never saw a sweep's delete.
        if from_stream and operation != _READ and ((needs_after and no_after) or (needs_before and no_before)):
            lacking.add(index)
    return lacking


def as_received(mapping: Mapping, event: bytes) -> dict[str, bytes]:
    """The members of what `received_documents` gives for one event."""
    return rawbson.elements(received_documents(mapping, [event])[0])


def received_documents(mapping: Mapping, events: list[bytes]) -> list[bytes]:
    """What the connector would make a record of, which is its pipeline's output if it has one."""
    options = mapping.change_stream
    documents = assembled(_NAMES, [_shown(options, row, received=True) for row in extract(events, _COLUMNS)])
    for index, (operation, output) in enumerate(extract(events, _OUTPUT_COLUMNS)):
        if output:
            members = rawbson.elements(output[1:])
            if operation == _READ and "ns" in members:
                members["ns"] = members.pop("ns")
            documents[index] = rawbson.document(members)
    return documents


def _shown(options: ChangeStreamOptions, row: tuple[Any, ...], received: bool = False) -> _Row:
    txn, lsid, token, operation, cluster, uuid, wall, after, ns, key, update, before, incomplete = row
    if operation == _READ:
        key = _copied_key(options, key, after) if after else key
        name = _DOCUMENT + rawbson.document(rawbson.elements(key[1:]) | {"copyingData": _TRUE})
        # After its pipeline, the connector's copy has two stages that move `ns` to the end.
        early, late = (None, ns) if received else (ns, None)
        return None, None, name, _INSERT, None, None, None, None, early, key, None, None, after, late
    if not options.expanded:
        uuid = None
        if update and b"disambiguatedPaths\0" in update:
            members = rawbson.elements(update[1:])
            members.pop("disambiguatedPaths", None)
            update = _DOCUMENT + rawbson.document(members)
    after, before = _after(options, operation, after, incomplete), _before(options, operation, before)
    return txn, lsid, token, operation, cluster, uuid, wall, after, ns, key, update, before, None, None


def _copied_key(options: ChangeStreamOptions, key: bytes, document: bytes) -> bytes:
    """The connector takes the key after its copy's pipeline, which may have changed the `_id` or removed it."""
    (was,), (now,) = extract([key[1:], document[1:]], [(("_id",), Style.RAW)])
    if was == now or options.formatter == "none":
        return key
    return _DOCUMENT + rawbson.document({"_id": now} if now else {})


def _after(options: ChangeStreamOptions, operation: bytes, image: bytes | None, incomplete: bytes) -> bytes | None:
    """None where the event has no such member."""
    if operation == _DELETE or (operation == _UPDATE and options.full_document == "default"):
        return None
    if operation == _UPDATE and incomplete == _TRUE and options.full_document != "updateLookup":
        return _NULL
    return image or _NULL


def _before(options: ChangeStreamOptions, operation: bytes, image: bytes | None) -> bytes | None:
    return None if operation == _INSERT or options.full_document_before_change == "off" else image or _NULL
