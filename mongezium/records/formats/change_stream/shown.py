"""An event as MongoDB's source connector would get it from its own stream or copy, under a mapping's options."""

from mongezium.codec import rawbson
from mongezium.codec.rawbson import Kind
from mongezium.codec.transcode import Style, extract
from mongezium.registry import Mapping
from mongezium.registry.formats.change_stream import ChangeStreamOptions

_DOCUMENT, _NULL = bytes([Kind.DOCUMENT]), bytes([Kind.NULL])
_READ, _INSERT, _UPDATE, _DELETE = map(rawbson.raw, ("read", "insert", "update", "delete"))
_TRUE = rawbson.raw(True)
_AFTER, _BEFORE = "fullDocument", "fullDocumentBeforeChange"
# In MongoDB 8.0's order.
_MEMBERS = (
    *("txnNumber", "lsid", "_id", "operationType", "clusterTime", "collectionUUID", "wallTime"),
    *(_AFTER, "ns", "documentKey", "updateDescription", _BEFORE),
)


def as_shown(mapping: Mapping, event: bytes) -> bytes:
    """What the connector's `pipeline` would be given. It has nothing that the worker added or asked for."""
    return rawbson.document(_shown(mapping.change_stream, rawbson.elements(event)))


def lacks_required_image(mapping: Mapping, event: bytes) -> bool:
    """MongoDB would fail the connector's stream at such an event. The format refuses it, if it gets it unchanged."""
    options = mapping.change_stream
    modes = {_AFTER: options.full_document, _BEFORE: options.full_document_before_change}
    if "required" not in modes.values():
        return False
    members = rawbson.elements(event)
    shown = _shown(options, members)
    # MongoDB never saw a sweep's delete.
    return "collectionUUID" in members and any(modes[each] == "required" and shown.get(each) == _NULL for each in modes)


def as_received(mapping: Mapping, event: bytes) -> dict[str, bytes]:
    """The members of what the connector would make a record of, which is its pipeline's output if it has one."""
    members = rawbson.elements(event)
    shown = rawbson.elements(members["shown"][1:]) if "shown" in members else _shown(mapping.change_stream, members)
    if members["operationType"] == _READ and "ns" in shown:
        # The connector's copy ends with two stages that move it there.
        shown["ns"] = shown.pop("ns")
    return shown


def _shown(options: ChangeStreamOptions, event: dict[str, bytes]) -> dict[str, bytes]:
    operation = event["operationType"]
    if operation == _READ:
        key = _copied_key(options, event)
        name = _DOCUMENT + rawbson.document(rawbson.elements(key[1:]) | {"copyingData": _TRUE})
        return {"_id": name, "operationType": _INSERT, "ns": event["ns"], "documentKey": key, _AFTER: event[_AFTER]}
    images = {_AFTER: _after(options, event), _BEFORE: event.get(_BEFORE, _NULL)}
    if operation == _INSERT or options.full_document_before_change == "off":
        images[_BEFORE] = b""
    shown = event | images
    if not options.expanded:
        shown.pop("collectionUUID", None)
        if b"disambiguatedPaths\0" in shown.get("updateDescription", b""):
            update = rawbson.elements(shown["updateDescription"][1:])
            update.pop("disambiguatedPaths", None)
            shown["updateDescription"] = _DOCUMENT + rawbson.document(update)
    return {name: shown[name] for name in _MEMBERS if shown.get(name)}


def _copied_key(options: ChangeStreamOptions, event: dict[str, bytes]) -> bytes:
    """The connector takes the key after its copy's pipeline, which may have changed the `_id` or removed it."""
    key = event["documentKey"]
    (was,), (now,) = extract([key[1:], event[_AFTER][1:]], [(("_id",), Style.RAW)])
    if was == now or options.formatter == "none":
        return key
    return _DOCUMENT + rawbson.document({"_id": now} if now else {})


def _after(options: ChangeStreamOptions, event: dict[str, bytes]) -> bytes:
    """Empty where the event has no such member."""
    operation, mode = event["operationType"], options.full_document
    if operation == _DELETE or (operation == _UPDATE and mode == "default"):
        return b""
    if operation == _UPDATE and event.get("incomplete") == _TRUE and mode != "updateLookup":
        return _NULL
    return event.get(_AFTER, _NULL)
