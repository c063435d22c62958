"""Where several mappings send one collection to one topic, what any of them hides stays hidden."""

from collections.abc import Iterable
from typing import Any

from mongezium.registry import Mapping
from mongezium.registry.options.selection import OPERATIONS, Fields


def hides(mapping: Mapping) -> bool:
    return bool(mapping.fields or mapping.filter or mapping.pipeline or mapping.overrides or _own_ways(mapping))


def narrowed(owner: Mapping, other: Mapping) -> Mapping:
    """`owner` with the other's `fields` and `filter` too. It is unchanged, and so is its shape, if they add nothing."""
    changes = {"fields": _fields(owner.fields, other.fields), "filter": _filter(owner.filter, other.filter)}
    return owner if changes == {"fields": owner.fields, "filter": owner.filter} else owner.model_copy(update=changes)


def skipped_setting(owner: Mapping, other: Mapping) -> str | None:
    """One of the other's that can hide anything, and is written for its own records, so that it cannot be passed on."""
    own, theirs = (each.pipeline.stages if each.pipeline else () for each in (owner, other))
    if theirs and (owner.format != other.format or own[: len(theirs)] != theirs):
        return "pipeline"
    ways = _own_ways(owner)
    return next((name for name, way in _own_ways(other).items() if ways.get(name) != way), None)


def _own_ways(mapping: Mapping) -> dict[str, object]:
    """By setting: how else it may hide something."""
    ways = {
        "operations": set(OPERATIONS) - set(mapping.operations),
        "eventPipeline": mapping.event_pipeline,
        "snapshotPipeline": mapping.snapshot_pipeline,
        "snapshotFilter": mapping.snapshot_filter,
        "transforms": [each for each in mapping.chain if each.effects - {"topic"}],
    }
    return {name: way for name, way in ways.items() if way}


def _filter(own: dict[str, Any] | None, other: dict[str, Any] | None) -> dict[str, Any] | None:
    if not other or (own and other.items() <= own.items()):
        return own
    return {"$and": [own, other]} if own else other


def _fields(own: Fields | None, other: Fields | None) -> Fields | None:
    if own is None or other is None:
        return own or other
    include = other.include if own.include is None else own.include
    if own.include is not None and other.include is not None:
        kept = [path for path in own.include if path.partition(".")[0] == "_id" or _within(path, other.include)]
        inner = [path for path in other.include if _within(path, own.include) and not _within(path, kept)]
        include = (*kept, *inner)
    exclude = (*own.exclude, *(path for path in other.exclude if not _within(path, own.exclude)))
    if include is not None:
        include = tuple(path for path in include if not _within(path, exclude))
        exclude = tuple(path for path in exclude if _within(path, include))
    masked = [
        path
        for path in other.mask
        if not _within(path, (*own.mask, *exclude))
        and (include is None or _within(path, include) or any(_within(each, [path]) for each in include))
    ]
    return own.model_copy(update={"include": include, "exclude": exclude, "mask": (*own.mask, *masked)})


def _within(path: str, parents: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{parent}.") for parent in parents)
