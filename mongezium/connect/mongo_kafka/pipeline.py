"""Which collections and operations a connector follows: its `database`, `collection` and `pipeline`.

Each condition on a namespace becomes a lookahead at the start of `db.collection`, so conditions combine as text.
"""

import re
from collections.abc import Iterator
from typing import Any

from mongezium.connect.mongo_kafka.lenient_json import read_shell_json
from mongezium.connect.reading import Reader
from mongezium.registry import expressions, java_regex, names
from mongezium.registry.problems import quoted
from mongezium.registry.selection import OPERATIONS

_NAMING_THE_COLLECTION = r"(?=[^.]*\.(?P<coll>.*))"
_DB_END, _COLLECTION_START = r"(?=\.(?P=coll)$)", r"(?=(?P=coll)$)"
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", re.S)
_CURE = "Only $match on ns.db, ns.coll and operationType is. Use a mapping's `filter` and `fields` for the rest."


def read_scope(reader: Reader) -> list[str]:
    """Sets the namespace or its pattern, and returns the operations that get a record."""
    db, collection = reader.text("database"), reader.text("collection")
    if collection and not db:
        reader.warn("collection", "This has no effect without `database`: every database is followed.")
    conditions, operations = [], list[str](OPERATIONS)
    try:
        for field, wanted in _conjuncts(read_shell_json(reader, "pipeline", list)):
            if field == "operationType":
                test = _test("ns.coll", wanted)
                operations = [each for each in operations if _passes(test, f"db.{each}")]
            else:
                conditions.append(_condition(field, wanted))
    except ValueError as error:
        reader.refuse("pipeline", str(error))
    except RecursionError:
        reader.refuse("pipeline", "This is nested too deeply. Simplify it.")
    condition = "".join(conditions)
    if not operations or (db and collection and not _passes(condition, f"{db}.{collection}")):
        reader.refuse("pipeline", "This matches no change of the connector's collections. Correct it.")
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


def _passes(condition: str, namespace: str) -> bool:
    return bool(expressions.match(_NAMING_THE_COLLECTION + condition, namespace))


def _conjuncts(pipeline: list[Any]) -> Iterator[tuple[str, Any]]:
    for stage in pipeline:
        if not isinstance(stage, dict) or len(stage) != 1:
            raise ValueError('Each stage is an object with one key, such as {"$match": {...}}. Correct it.')
        if "$match" in stage:
            yield from _members(stage["$match"])
        else:
            raise ValueError(f"The stage {quoted(next(iter(stage)))} is not supported. {_CURE}")


def _members(query: object) -> Iterator[tuple[str, Any]]:
    if not isinstance(query, dict):
        raise ValueError("A query is an object of fields and conditions. Correct it.")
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
    where = " inside $or or $nor" if field == "operationType" else ""
    raise ValueError(f"A match on {quoted(field)}{where} is not supported. {_CURE}")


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
    raise ValueError("This compares a name with something that cannot be one. Correct it.")


def _operator(field: str, operator: str, operand: object) -> str:
    if operator in ("$eq", "$ne", "$not"):
        return _any([_test(field, operand)], negated=operator != "$eq")
    if operator in ("$in", "$nin"):
        return _any([_test(field, each) for each in _listed(operator, operand)], negated=operator == "$nin")
    raise ValueError(f"{quoted(operator)} is not supported here. Use $eq, $ne, $in, $nin, $not or $regex.")


def _listed(operator: str, operand: object) -> list[Any]:
    if not isinstance(operand, list):
        raise ValueError(f"{operator} takes an array. Correct it.")
    return operand


def _any(conditions: list[str], *, negated: bool) -> str:
    return f"(?{'!' if negated else '='}{'|'.join(conditions) if conditions else '(?!)'})"


def _search(field: str, regex: str, flags: str) -> str:
    """MongoDB finds the expression anywhere in one name, whose ends are what its anchors mean."""
    if flags not in ("", "i"):
        raise ValueError(f"The options {quoted(flags)} of a regular expression are not supported. Use only `i`.")
    in_db = field == "ns.db"
    anchors = dict.fromkeys(("$", "\\Z"), _DB_END) if in_db else dict.fromkeys(("^", "\\A"), _COLLECTION_START)
    tokens = _REGEX_TOKEN.findall(java_regex.pattern(regex, capturing=False))
    body = f"(?{flags}:{''.join(anchors.get(token, token) for token in tokens)})"
    return f"(?=[^.]*?{body}[^.]*{_DB_END})" if in_db else rf"(?=[^.]*\..*?{body})"
