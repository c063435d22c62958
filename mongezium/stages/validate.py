"""`$validate`: MongoDB tests the conditions, and what fails is noted in the message."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from mongezium.codec import rawbson
from mongezium.errors import Fault
from mongezium.stages.base import Batch, Environment, Place, Stage
from mongezium.stages.message import Document, Message, field_of
from mongezium.stages.validate_rules import VALUE, Check, Nested, Rule, When, queries, read_rules


class _Subject(NamedTuple):
    """A message, or a value inside it."""

    # The message's place in the batch.
    number: int
    pointer: str
    value: Any


class Validate(Stage):
    def __init__(self, spec: Any, place: Place) -> None:
        self._rules = read_rules(spec, place.folder)

    def open(self, environment: Environment) -> None:
        super().open(environment)
        for query in queries(self._rules):
            environment.evaluator.check([{"$match": query}])

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        subjects = [_Subject(number, "", each.document()) for number, each in enumerate(messages)]
        faults: dict[int, Fault] = {}
        errors: dict[int, list[Document]] = defaultdict(list)
        for number, error in self._errors(self._rules, subjects, faults):
            errors[number].append(error)
        outputs = []
        for message, (number, _, document) in zip(messages, subjects, strict=True):
            if number in faults:
                batch.reject(message, faults[number])
            elif number in errors:
                outputs.append(message.with_document(document | {"_error": True, "errors": errors[number]}))
            else:
                outputs.append(message)
        return outputs

    def _errors(
        self, rules: list[Rule], subjects: list[_Subject], faults: dict[int, Fault]
    ) -> Iterator[tuple[int, Document]]:
        for rule in rules if subjects else ():
            match rule:
                case Nested():
                    inner = [each for subject in subjects for each in _inside(subject, rule)]
                    yield from self._errors(rule.rules, inner, faults)
                case When():
                    yield from self._errors(rule.rules, self._matching(rule.query, False, subjects, faults), faults)
                case Check():
                    code = {} if rule.code is None else {"code": rule.code}
                    for each in self._matching(rule.query, rule.on_value, subjects, faults):
                        yield each.number, {"location": each.pointer + _location(rule, each)} | code

    def _matching(
        self, query: Document, on_value: bool, subjects: list[_Subject], faults: dict[int, Fault]
    ) -> list[_Subject]:
        documents = ({VALUE: value} if on_value else value if isinstance(value, dict) else {} for *_, value in subjects)
        asked = [Message(None, rawbson.raw(each)[1:], (), origin) for origin, each in enumerate(documents)]
        found = self.environment.evaluator.select(query, asked, batch := Batch())
        for each, fault in batch.rejected:
            faults.setdefault(subjects[each.origin].number, fault)
        return [subjects[each.origin] for each in found]


def _inside(subject: _Subject, rule: Nested) -> list[_Subject]:
    value, pointer = field_of(subject.value, rule.field, ()), subject.pointer + _pointer(rule.field)
    if not rule.each:
        return [] if value == () else [_Subject(subject.number, pointer, value)]
    items = value if isinstance(value, list) else []
    return [_Subject(subject.number, f"{pointer}/{index}", item) for index, item in enumerate(items)]


def _location(check: Check, subject: _Subject) -> str:
    if check.location or not check.field:
        return check.location if check.location.startswith("/") else _pointer(check.location)
    # A dotted field that is absent is reported at the object that lacks it.
    is_absent = field_of(subject.value, check.field, ()) == ()
    return _pointer((is_absent and check.field.rpartition(".")[0]) or check.field)


def _pointer(path: str) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in path.split(".") if path)
