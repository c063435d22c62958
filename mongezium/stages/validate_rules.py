"""A validator as it is written, with its files and macros, made into queries."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from mongezium.registry import RegistryError
from mongezium.registry.loading import read_document
from mongezium.registry.problems import dotted, quoted
from mongezium.registry.queries import extended_json, words_in
from mongezium.registry.values import Settings, Text
from mongezium.stages.message import Document

# The field under which a bare value is tested.
VALUE = "v"

_NOTES = ("$code", "$location", "$comment")
_ON_DOCUMENTS = frozenset({"$and", "$or", "$nor", "$expr", "$jsonSchema"})


@dataclass(frozen=True)
class Check:
    # Matches what fails the condition.
    query: Document
    on_value: bool
    field: str | None
    location: str
    code: Any


@dataclass(frozen=True)
class Nested:
    field: str
    # Whether the rules are for each item of an array.
    each: bool
    rules: list["Rule"]


@dataclass(frozen=True)
class When:
    query: Document
    rules: list["Rule"]


Rule = Check | Nested | When


class _Validator(Settings):
    title: str | None = None
    description: str | None = None
    include: tuple[Text, ...] = ()
    macros: dict[str, Any] = Field(default_factory=dict)
    conditions: tuple[Any, ...] = ()


def read_rules(spec: Any, folder: Path) -> list[Rule]:
    conditions, _ = _from_file(spec, folder, ()) if isinstance(spec, str) else _resolved(spec, folder, ())
    if not conditions:
        raise ValueError('There is nothing to check. Give it "conditions".')
    return _rules(conditions)


def queries(rules: list[Rule]) -> Iterator[Document]:
    for rule in rules:
        if not isinstance(rule, Nested):
            yield rule.query
        if not isinstance(rule, Check):
            yield from queries(rule.rules)


def _from_file(name: str, folder: Path, reading: tuple[Path, ...]) -> tuple[list[Any], Document]:
    if name.startswith("resource:"):
        raise ValueError(f"{quoted(name)} is on a Java class path. Give the path of a file.")
    if (path := (folder / name).resolve()) in reading:
        raise ValueError(f"{quoted(name)} includes itself. Break the circle.")
    try:
        return _resolved(extended_json(read_document(path).data), path.parent, (*reading, path))
    except RegistryError as error:
        raise ValueError(str(error)) from None
    except ValidationError as failure:
        first = failure.errors()[0]
        raise ValueError(f"{path}: {dotted(first['loc']) or 'validator'}: {first['ctx']['error']}") from None


def _resolved(spec: Any, folder: Path, reading: tuple[Path, ...]) -> tuple[list[Any], Document]:
    """Its conditions and its macros, after those that it includes."""
    validator = _Validator.model_validate(spec)
    conditions: list[Any] = []
    macros: Document = {}

    def expanded(value: Any) -> Any:
        match value:
            case str() if len(value) > 2 and value[0] == value[-1] == "_":
                return macros.get(value[1:-1], value)
            case {"ref": str(name)} if len(value) == 1:
                return {"conditions": _from_file(name, folder, reading)[0]}
            case {"with": dict()} if len(value) == 1:
                raise ValueError('Macros with parameters ("with") are not supported. Write the condition out.')
            case dict():
                return {name: expanded(member) for name, member in value.items()}
            case list() | tuple():
                return [expanded(item) for item in value]
        return value

    for name in validator.include:
        their_conditions, their_macros = _from_file(name, folder, reading)
        conditions += their_conditions
        macros |= their_macros
    for name, macro in validator.macros.items():
        macros[name] = expanded(macro)
    return conditions + expanded(validator.conditions), macros


def _rules(conditions: object) -> list[Rule]:
    if not isinstance(conditions, list) or not all(isinstance(each, dict) for each in conditions):
        raise ValueError('"conditions" is a list of queries, such as [{"age": {"$gte": 18}}]. Correct it.')
    return [rule for each in conditions for rule in _rule(each)]


def _rule(condition: Document) -> list[Rule]:
    query = _without_notes(condition)
    match list(query.items()):
        case []:
            raise ValueError("A condition is empty. Give it a query, or remove it.")
        case [("conditions", list(inner))]:
            return _rules(inner)
        case [_, _] if isinstance(query.get("when"), dict) and "conditions" in query:
            return [When(query["when"], _rules(query["conditions"]))]
        case [(field, {"conditions": _} as inner)] if not field.startswith("$"):
            return [Nested(field, False, _inner_rules(inner))]
        case [(field, [{"conditions": _} as inner])] if not field.startswith("$"):
            return [Nested(field, True, _inner_rules(inner))]
    if any(_has_conditions(each) for each in (query, *query.values())):
        raise ValueError(
            'Nested "conditions" go under one field, or beside "when". Give them a condition of their own.'
        )
    return [_check(condition)]


def _has_conditions(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_has_conditions, value))
    return isinstance(value, dict) and isinstance(value.get("conditions"), list)


def _inner_rules(validator: Document) -> list[Rule]:
    if extra := sorted(validator.keys() - {"conditions", "title", "description", "$comment"}):
        raise ValueError(f'{quoted(extra[0])} is not supported beside nested "conditions". Remove it.')
    return _rules(validator["conditions"])


def _check(condition: Document) -> Check:
    query = _without_notes(condition)
    fields = [name for name in query if not name.startswith("$")]
    if fields and isinstance(operators := query[fields[0]], dict):
        # `$code` may also stand among the field's operators.
        condition = operators | condition
        query[fields[0]] = _without_notes(operators)
    if not isinstance(location := condition.get("$location", ""), str):
        raise ValueError('"$location" is a field or a JSON pointer. Write it as text.')
    on_value = not fields and _ON_DOCUMENTS.isdisjoint(query)
    passing = [{VALUE: query} if on_value else query]
    if fields and "$exists" not in words_in(query):
        # A field is optional until a condition says that it must exist.
        passing.append({name: {"$exists": False} for name in fields})
    return Check({"$nor": passing}, on_value, next(iter(fields), None), location, condition.get("$code"))


def _without_notes(condition: Document) -> Document:
    return {name: member for name, member in condition.items() if name not in _NOTES}
