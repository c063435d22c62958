"""Which collections and operations a connector follows: its `database`, `collection` and `pipeline`.

Each condition on a namespace becomes a lookahead at the start of `db.collection`, so conditions combine as text.
One that cannot be written so raises ValueError.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.reading import Reader
from mongezium.registry import expressions, java_regex, names
from mongezium.registry.options.selection import OPERATIONS
from mongezium.registry.problems import quoted

_NAMING_THE_COLLECTION = r"(?=[^.]*\.(?P<coll>.*))"
_DB_END, _COLLECTION_START = r"(?=\.(?P=coll)$)", r"(?=(?P=coll)$)"
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.S)


def read_scope(reader: Reader) -> list[str]:
    """Sets the namespace or its pattern, and returns the operations that get a record.

    A pipeline that says more than those two can becomes the mapping's `eventPipeline` too.
    """
    db, collection = reader.text("database"), reader.text("collection")
    if collection and not db:
        reader.warn("collection", "This has no effect without `database`: every database is followed.")
    stages = read_shell_json(reader, "pipeline", list)
    try:
        condition, operations, is_all = _selection(stages)
    except RecursionError:
        reader.refuse("pipeline", "This is nested too deeply. Simplify it.")
        condition, operations, is_all = "", list(OPERATIONS), True
    if not operations or (db and collection and not _passes(condition, f"{db}.{collection}")):
        cause = "This matches no insert, update, replacement or delete of the connector's collections"
        reader.warn("pipeline", f"{cause}, so NOTHING WILL BE SENT. Events such as `drop` get no record.")
        operations, is_all = list(OPERATIONS), False
    if not is_all:
        reader.set("eventPipeline", stages, "pipeline")
    if db and collection:
        reader.set("namespace", f"{db}.{collection}", "collection")
    else:
        naming = _NAMING_THE_COLLECTION if "(?P=coll)" in condition else ""
        reader.set("namespacePattern", naming + condition + (rf"{re.escape(db)}\..*" if db else ".*"), "pipeline")
    try:
        names.checked_namespace(f"{db.replace('.', '/') or 'any'}.any")
    except ValueError:
        reader.refuse("database", f"{quoted(db)} is not a database that has a change stream. Name another.")
    return operations


def _selection(stages: list[Any]) -> tuple[str, list[str], bool]:
    """What the first $match stages say of namespaces and of operations, and whether the pipeline does no more."""
    matches = list(takewhile(lambda each: isinstance(each, dict) and list(each) == ["$match"], stages))
    conditions, operations, is_all = [], list[str](OPERATIONS), len(matches) == len(stages)
    try:
        members = [member for each in matches for member in _members(each["$match"])]
    except ValueError:
        return "", operations, False
    for field, wanted in members:
        try:
            if field == "operationType":
                test = _test("ns.coll", wanted)
                operations = [each for each in operations if _passes(test, f"db.{each}")]
            else:
                conditions.append(_condition(field, wanted))
        except ValueError:
            conditions.append(_necessary(field, wanted))
            is_all = False
    return "".join(conditions), operations, is_all


def _necessary(field: str, wanted: object) -> str:
    """A condition that holds for every namespace of which an event can match. It may be empty."""
    try:
        if field != "$or":
            return _condition(field, wanted)
        branches = ["".join(_necessary(*member) for member in _members(each)) for each in _listed(field, wanted)]
    except ValueError:
        return ""
    return _any(branches, negated=False) if all(branches) else ""


def _passes(condition: str, namespace: str) -> bool:
    return bool(expressions.match(_NAMING_THE_COLLECTION + condition, namespace))


def _members(query: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(query, dict):
        raise ValueError("not a query")
    for field, wanted in query.items():
        if field == "$and":
            yield from (member for each in _listed(field, wanted) for member in _members(each))
        else:
            yield field, wanted


def _condition(field: str, wanted: object) -> str:
    if field in ("$or", "$nor"):
        branches = ("".join(_condition(*member) for member in _members(each)) for each in _listed(field, wanted))
        return _any(list(branches), negated=field == "$nor")
    if field in ("ns", "ns.db", "ns.coll"):
        return _test(field, wanted)
    raise ValueError("not a part of the namespace")


def _test(field: str, wanted: object) -> str:
    match wanted:
        case dict({"db": str(db), "coll": str(collection)}) if field == "ns" and list(wanted) == ["db", "coll"]:
            return f"(?={re.escape(f'{db}.{collection}')}$)"
        case str() if field == "ns.db":
            return "(?!)" if "." in wanted else rf"(?={re.escape(wanted)}\.)"
        case str() if field == "ns.coll":
            return rf"(?=[^.]*\.{re.escape(wanted)}$)"
        case {"$regularExpression": {"pattern": str(pattern), "options": str(flags)}} if field != "ns":
            return _search(field, pattern, flags)
        case {"$regex": pattern, **others} if field != "ns":
            flags = str(others.pop("$options", ""))
            found = _search(field, pattern, flags) if isinstance(pattern, str) else _test(field, pattern)
            return found + (_test(field, others) if others else "")
        case dict() if wanted:
            return "".join(_operator(field, *each) for each in wanted.items())
    raise ValueError("not a name")


def _operator(field: str, operator: str, operand: object) -> str:
    if operator in ("$eq", "$ne", "$not"):
        return _any([_test(field, operand)], negated=operator != "$eq")
    if operator in ("$in", "$nin"):
        return _any([_test(field, each) for each in _listed(operator, operand)], negated=operator == "$nin")
    raise ValueError("an operator that no pattern has")


def _listed(operator: str, operand: object) -> list[Any]:
    if not isinstance(operand, list):
        raise ValueError(f"{operator} without an array")
    return operand


def _any(conditions: list[str], *, negated: bool) -> str:
    return f"(?{'!' if negated else '='}{'|'.join(conditions) if conditions else '(?!)'})"


def _search(field: str, regex: str, flags: str) -> str:
    """MongoDB finds the expression anywhere in one name, whose ends are what its anchors mean."""
    if flags not in ("", "i"):
        raise ValueError("options other than `i`")
    in_db = field == "ns.db"
    anchors = dict.fromkeys(("$", "\\Z"), _DB_END) if in_db else dict.fromkeys(("^", "\\A"), _COLLECTION_START)
    tokens = _REGEX_TOKEN.findall(java_regex.pattern(regex, capturing=False))
    body = f"(?{flags}:{''.join(anchors.get(token, token) for token in tokens)})"
    return f"(?=[^.]*?{body}[^.]*{_DB_END})" if in_db else rf"(?=[^.]*\..*?{body})"
