"""JSON Streams' spellings that MongoDB lacks, or would silently read as something else."""

import re
from collections.abc import Collection
from typing import Any

from mongezium.stages.message import Document

# A command's variable. MongoDB's `$rand` is not seeded well enough to make a UUID alone.
UUID_HEAD = "mongeziumUuid"

_SLASHED = re.compile(r"/(.*)/([imsx]*)", re.DOTALL)
_RANGES = ("$gt", "$gte", "$lt", "$lte")
_COMPARISONS = ("$eq", "$ne", "$in", *_RANGES)


def _digit(choices: str) -> Document:
    return {"$substrBytes": [choices, {"$floor": {"$multiply": [{"$rand": {}}, len(choices)]}}, 1]}


_HEX = _digit("0123456789abcdef")
_UUID = {"$concat": [f"$${UUID_HEAD}", _digit("89ab"), *[_HEX] * 3, "-", *[_HEX] * 12]}


def translated(written: Any, variables: Collection[str] = ()) -> Any:
    """`variables` are those of the `$lookup`s that this is inside."""
    if isinstance(written, list | tuple):
        return [translated(each, variables) for each in written]
    if not isinstance(written, dict) or "$literal" in written:
        return written
    if "$jes-uuid" in written:
        return _UUID
    pattern, options = written.get("$regex"), written.get("$options", "")
    if isinstance(pattern, str) and isinstance(options, str) and (slashed := _SLASHED.fullmatch(pattern)):
        return written | {"$regex": slashed[1], "$options": slashed[2] + options}
    if isinstance(lookup := written.get("$lookup"), dict) and isinstance(lookup.get("let"), dict):
        variables = {*variables, *lookup["let"]}
    if variables and isinstance(query := written.get("$match"), dict):
        written = {"$match": _with_variables(query, variables)}
    return {name: translated(member, variables) for name, member in written.items()}


def _with_variables(query: Document, variables: Collection[str]) -> Document:
    """Outside `$expr`, MongoDB compares a field with the text `$$name`."""
    clauses: list[Document] = []
    for name, condition in query.items():
        if name in ("$and", "$or", "$nor") and isinstance(condition, list):
            inner = [_with_variables(each, variables) if isinstance(each, dict) else each for each in condition]
            clauses.append({name: inner})
        elif name.startswith("$") or not _mentions(condition, variables):
            clauses.append({name: condition})
        elif isinstance(condition, dict) and all(each.startswith("$") for each in condition):
            clauses += [_compared(name, operator, operand, variables) for operator, operand in condition.items()]
        else:
            clauses.append(_compared(name, "$eq", condition, variables))
    return {"$and": clauses} if clauses else {}


def _compared(field: str, operator: str, operand: Any, variables: Collection[str]) -> Document:
    if not _mentions(operand, variables):
        return {field: {operator: operand}}
    if operator == "$nin":
        return {"$expr": {"$not": {"$in": [f"${field}", operand]}}}
    if operator not in _COMPARISONS:
        raise ValueError(f"{operator} cannot take a variable of `let`. Write that condition inside $expr.")
    sides = [f"${field}", operand]
    if operator not in _RANGES:
        return {"$expr": {operator: sides}}
    # A query's range stays within one type, while to `$expr` a missing field is less than any number.
    kinds = [{"$cond": [{"$isNumber": [each]}, "number", {"$type": [each]}]} for each in sides]
    return {"$and": [{"$expr": {operator: sides}}, {"$expr": {"$eq": kinds}}]}


def _mentions(value: Any, variables: Collection[str]) -> bool:
    if isinstance(value, dict | list):
        return any(_mentions(each, variables) for each in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and value.startswith("$$") and value[2:].partition(".")[0] in variables
