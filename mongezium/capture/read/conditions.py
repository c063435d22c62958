"""Tells the queries that the worker can evaluate with exactly MongoDB's result from those that it must ask about."""

from collections.abc import Mapping
from typing import Any, Literal

from mongezium.codec import rawbson
from mongezium.codec.matching import MAX_DEPTH, Condition, Matcher, matcher, plain
from mongezium.codec.rawbson import Kind

_JOINS: dict[str, Literal["all", "any", "none"]] = {"$and": "all", "$or": "any", "$nor": "none"}
_ORDERED = frozenset({Kind.INT32, Kind.INT64, Kind.DOUBLE, Kind.STRING, Kind.DATE, Kind.OBJECT_ID, Kind.BOOL})
_EQUATED = _ORDERED | {Kind.NULL, Kind.BINARY}


class _NotPlain(Exception):
    """Only MongoDB can evaluate the query."""


def matcher_for(query: Mapping[str, Any], collation: Mapping[str, Any] | None = None) -> Matcher | None:
    """For a query of BSON values that MongoDB has accepted. None if only MongoDB can evaluate it."""
    condition = condition_of(query, collation)
    return matcher(condition) if condition else None


def condition_of(query: Mapping[str, Any], collation: Mapping[str, Any] | None = None) -> Condition | None:
    try:
        condition = _query(query)
        _check(condition, collated=bool(collation))
    except _NotPlain:
        return None
    return condition


def _query(query: object) -> Condition:
    if not isinstance(query, Mapping):
        raise _NotPlain
    return Condition("all", inner=tuple(_clause(name, given) for name, given in query.items()))


def _clause(name: str, given: object) -> Condition:
    if name in _JOINS and isinstance(given, list):
        return Condition(_JOINS[name], inner=tuple(map(_query, given)))
    path = tuple(name.split("."))
    # A number is a name or a place in an array, by rules that have changed between releases.
    if any(not step or step.startswith("$") or step.isdecimal() for step in path):
        raise _NotPlain
    return _operators(path, given) if isinstance(given, Mapping) else _operator(path, "$eq", given)


def _operators(path: tuple[str, ...], given: Mapping[str, Any]) -> Condition:
    """Each may be met by another element of an array."""
    if not given:
        raise _NotPlain
    return Condition("all", inner=tuple(_operator(path, name, operand) for name, operand in given.items()))


def _operator(path: tuple[str, ...], name: str, operand: object) -> Condition:
    match name, operand:
        case "$eq", _:
            return _operator(path, "$in", [operand])
        case "$in", list(values):
            return Condition("among", path, tuple(_raw(each, _EQUATED) for each in values))
        case "$lt" | "$gt", _:
            return Condition("below" if name == "$lt" else "above", path, (_raw(operand, _ORDERED),))
        case "$lte" | "$gte", _:
            return Condition("any", inner=(_operator(path, name[:-1], operand), _operator(path, "$eq", operand)))
        case "$ne" | "$nin", _:
            return _not(_operator(path, "$eq" if name == "$ne" else "$in", operand))
        case "$not", dict(operators):
            return _not(_operators(path, operators))
        case "$exists", int(wanted):
            return Condition("exists", path) if wanted else _not(Condition("exists", path))
    raise _NotPlain


def _not(condition: Condition) -> Condition:
    return Condition("none", inner=(condition,))


def _raw(operand: object, kinds: frozenset[Kind]) -> bytes:
    if (raw := rawbson.raw(operand))[0] not in kinds or plain(raw) is None:
        raise _NotPlain
    return raw


def _check(condition: Condition, collated: bool, depth: int = 0) -> None:
    has_text = any(each[0] == Kind.STRING for each in condition.values)
    if max(depth, len(condition.path)) > MAX_DEPTH or (collated and has_text):
        raise _NotPlain
    for each in condition.inner:
        _check(each, collated, depth + 1)
