"""The properties of Debezium's `ExtractNewDocumentState` and `ExtractNewRecordState`, put in the registry's terms."""

from typing import Any, TypeVar

from pydantic import ValidationError

from mongezium.connect.plugin import VERSION, Config, Draft
from mongezium.connect.reading import Reader
from mongezium.connect.transforms.options import append, property_name, read_options, written
from mongezium.registry.formats.debezium import Unwrap
from mongezium.registry.formats.versions import is_before
from mongezium.registry.problems import quoted, suggestion
from mongezium.registry.transforms.debezium import (
    ExtractNewDocumentState,
    ExtractNewRecordState,
    ExtractNewState,
    Reference,
)

_Settings = TypeVar("_Settings", bound=ExtractNewState)

_MODE, _ROUTE = "delete.tombstone.handling.mode", "route.by.field"
_WITHOUT_EFFECT = (_ROUTE, "replace.null.with.default")
_NAME_ONE = f"To follow one release, name it in `{VERSION}`."
# By struct, the fields of the envelope that can be added. Those at the top can be named as if in any struct.
_FIELDS = {
    None: ("op", "ts_ms", "before", "after"),
    "source": (
        *("version", "connector", "name", "ts_ms", "ts_us", "ts_ns", "snapshot", "db", "sequence", "collection"),
        *("ord", "lsid", "txnNumber", "wallTime"),
    ),
    "transaction": ("id", "total_order", "data_collection_order"),
    "updateDescription": ("updatedFields", "removedFields", "truncatedArrays"),
}
# The first release that no longer has each.
_GONE = {"rs": (2, 6), "patch": (2, 2), "filter": (2, 2), "h": (2, 0), "tord": (2, 0), "stxnid": (2, 0)}


def read_unwrap(
    prefix: str,
    properties: Config,
    draft: Draft,
    version: str | None = None,
    condition: dict[str, Any] | None = None,
    first: bool = True,
) -> None:
    """`properties` are those under `prefix`. The draft's `tombstone` is `tombstones.on.delete`.

    Only the `first` of a chain may become the mapping's `unwrap`.
    """
    reader = Reader({prefix + name: text for name, text in properties.items()}, draft)
    fixed = {"type": "ExtractNewDocumentState", **(condition or {})}
    if reader.text(prefix + _ROUTE):
        cause = "Debezium accepts this, but its transform for MongoDB routes nothing, and so no record moves here."
        reader.warn(prefix + _ROUTE, f"{cause} To route by it, set `routeByField` in a mapping's `transforms`.")
    if not (settings := read_options(reader, prefix, ExtractNewDocumentState, fixed, _WITHOUT_EFFECT)):
        return
    settings = _for_version(reader, prefix, settings, version)
    if not _has_envelopes(draft):
        reader.warn(f"{prefix}type", "These records are not in Debezium's envelope, so this passes them on.")
    elif not (draft.mapping.get("transforms") or condition):
        settings = _with_known_fields(reader, prefix, settings, version)
        if first and _say_as_unwrap(draft, settings, version):
            return
    append(draft, settings)


def read_new_record_state(reader: Reader, prefix: str, version: str | None, condition: dict[str, Any]) -> None:
    fixed = {"type": "ExtractNewRecordState", **condition}
    if not (settings := read_options(reader, prefix, ExtractNewRecordState, fixed)):
        return
    if _has_envelopes(reader.draft):
        cause = "This is for SQL databases. As in Debezium, it FAILS at the first record that holds a document."
        cure = "Use io.debezium.connector.mongodb.transforms.ExtractNewDocumentState."
    else:
        cause = "These records are not in Debezium's envelope, so this passes them on."
        cure = "Their tombstones are kept." if settings.deletes(version).tombstone else "It drops their tombstones."
    reader.warn(f"{prefix}type", f"{cause} {cure}")
    append(reader.draft, _for_version(reader, prefix, settings, version))


def _has_envelopes(draft: Draft) -> bool:
    """As far as can be told, at this point of the chain."""
    mapping = draft.mapping
    openers = ("ExtractNewDocumentState", "MongoEventRouter", "ExtractField$Value", "HoistField$Value")
    opened = any(each["type"] in openers and "predicate" not in each for each in mapping.get("transforms", ()))
    return mapping.get("format", "debezium") == "debezium" and not (opened or "unwrap" in mapping.get("debezium", {}))


def _for_version(reader: Reader, prefix: str, settings: _Settings, version: str | None) -> _Settings:
    for option, releases in settings.versioned.items():
        name = prefix + property_name(option)
        if version and not releases.include(version):
            reader.warn(name, f"Debezium {version} ignores this, and so does Mongezium.")
        elif not version and releases.end and option not in ("delete_handling_mode", "drop_tombstones"):
            ended = ".".join(map(str, releases.end))
            reader.warn(name, f"Debezium ignores this from {ended}. Here it keeps its meaning. {_NAME_ONE}")
    if not version and isinstance(settings, ExtractNewDocumentState):
        _warn_of_deletes(reader, prefix, settings)
    elif not version and settings.deletes("3.1").tombstone != settings.deletes("3.2").tombstone:
        reader.warn(f"{prefix}drop.tombstones", "Debezium ignores this from 3.2. Here it keeps its meaning.")
    return settings.as_read_by(version)


def _warn_of_deletes(reader: Reader, prefix: str, settings: ExtractNewState) -> None:
    given = [name for name in ("delete.handling.mode", "drop.tombstones") if reader.text(prefix + name)]
    if settings.delete_tombstone_handling_mode:
        for name in given:
            reader.warn(prefix + name, f"This has no effect beside `{_MODE}`, except in Debezium before 2.5.")
        return
    tombstones = _has_tombstones(reader.draft)
    old, new = (_outcome(settings, each, tombstones) for each in ("3.1", "3.2"))
    if old != new:
        cause = f"With these options a delete leaves {old} in Debezium before 3.2, and {new} from 3.2."
        cure = f"Here it leaves {old if given else new}. Set `{_MODE}`, or name the release in `{VERSION}`."
        reader.warn(prefix + (given[0] if given else _MODE), f"{cause} {cure}")


def _outcome(settings: ExtractNewState, version: str, tombstones: bool) -> str:
    record, passed_on = settings.deletes(version)
    left = ["a record with `__deleted`"] * (record == "rewrite")
    left += ["a tombstone"] * (record == "null" or (passed_on and tombstones))
    return " and ".join(left) or "nothing"


def _has_tombstones(draft: Draft) -> bool:
    return draft.mapping.get("tombstone", True) in (True, "true")


def _with_known_fields(reader: Reader, prefix: str, settings: _Settings, version: str | None) -> _Settings:
    """Debezium would fail at every record for a field that it cannot add, and passes over such a header."""
    kept: dict[str, list[str]] = {}
    for option in ("add_fields", "add_source_fields", "add_headers"):
        name, kept[option] = prefix + property_name(option), []
        for entry in getattr(settings, option):
            parent, field, *_ = Reference.of(entry)
            known = (*_FIELDS.get(parent, ()), *_FIELDS[None])
            if field in known or (field in _GONE and is_before(version, *_GONE[field])):
                kept[option].append(entry)
            elif field in _GONE and not version:
                ended = ".".join(map(str, _GONE[field]))
                reader.warn(name, f"Debezium has had no {quoted(field)} since {ended}, so it is left out. {_NAME_ONE}")
            elif option == "add_headers":
                reader.warn(name, f"The envelope has no field {quoted(entry)}, so no header is added for it.")
            else:
                reader.refuse(name, f"The envelope has no field {quoted(entry)}. {suggestion(field, known, 'fields')}")
    return settings.model_copy(update={option: tuple(entries) for option, entries in kept.items()})


def _say_as_unwrap(draft: Draft, settings: ExtractNewDocumentState, version: str | None) -> bool:
    """Does nothing unless `debezium.unwrap` and `tombstone` give the same records."""
    record, passed_on = settings.deletes(version)
    passed_on &= _has_tombstones(draft)
    # Debezium then sends two tombstones. One is sent for a config that names no release, as it always was.
    doubled = record == "null" and passed_on and version is not None
    if settings.headers or settings.add_source_fields or settings.adjustment != "none" or doubled:
        return False
    options = {
        "arrayEncoding": settings.array_encoding,
        "flatten": settings.flatten_struct,
        "delimiter": settings.flatten_struct_delimiter,
        "rewriteDeletes": record == "rewrite",
        "rewriteWithId": settings.delete_tombstone_handling_mode_rewrite_with_id,
        "addFields": settings.add_fields,
        "addFieldsPrefix": settings.add_fields_prefix,
    }
    try:
        unwrap = written(Unwrap.model_validate(options))
    except ValidationError:
        return False
    draft.mapping.setdefault("debezium", {})["unwrap"] = unwrap
    # The transform makes a tombstone out of the delete itself, so `tombstones.on.delete` has no say in that one.
    draft.mapping["tombstone"] = record == "null" or passed_on
    return True
