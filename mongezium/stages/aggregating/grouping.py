"""`$group`, `$bucket` and `$count`: a group comes out each time that a message changes it."""

from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import Field

from mongezium.codec import rawbson
from mongezium.errors import Fault
from mongezium.registry.problems import quoted, suggestion
from mongezium.registry.values import Settings
from mongezium.stages.aggregating.accumulators import ACCUMULATORS, Accumulator
from mongezium.stages.aggregating.ordering import identity
from mongezium.stages.aggregating.stateful import CollectionName, Stateful
from mongezium.stages.aggregating.store import StateTooLargeError
from mongezium.stages.base import Batch, Environment, Place
from mongezium.stages.evaluation import MISSING
from mongezium.stages.message import Document, Message, key_for

# Every message gives its whole group, so a batch can be this many times the largest state.
_GROWING_BATCH = 200


class _Field(NamedTuple):
    name: str
    # Its name in the state. With the operator in it, an edited field never reads another accumulator's state.
    slot: str
    accumulator: Accumulator
    operand: Any


def _field(name: str, written: Any) -> _Field:
    if not isinstance(name, str) or not name or name == "_id" or name.startswith("$") or {".", "\0"} & set(name):
        raise ValueError(f"{quoted(name)} cannot name a result. Choose a name with no dot or $, other than _id.")
    if not isinstance(written, dict) or len(written) != 1:
        raise ValueError(f'{quoted(name)} needs one accumulator. Write it like {{"$sum": "$price"}}.')
    [(operator, operand)] = written.items()
    if operator not in ACCUMULATORS:
        hint = suggestion(str(operator), ACCUMULATORS, "accumulators")
        raise ValueError(f"{quoted(name)} has the accumulator {quoted(operator)}, which is not supported. {hint}")
    return _Field(name, f"{name} {operator}", ACCUMULATORS[operator], operand)


class _Kept(Settings):
    collection: CollectionName | None = Field(None, alias="_collection")


class _Grouping(Stateful):
    kind = "group"

    def _define(self, native: Document, key: Any, fields: Document, collection: str | None, place: Place) -> None:
        """`native` is the stage as MongoDB would take it."""
        self._native = native
        self._fields = [_field(*each) for each in fields.items()]
        self._expression = {"key": key} | {each.slot: each.operand for each in self._fields}
        if any(each.accumulator.grows for each in self._fields):
            self.batch_limit = _GROWING_BATCH
        self.keep_in(collection, native, place)

    def open(self, environment: Environment) -> None:
        environment.evaluator.check([self._native])
        super().open(environment)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        evaluated = self.environment.evaluator.values(self._expression, messages, batch)
        identities = [identity(values.get("key")) for _, values in evaluated]
        distinct = list(dict.fromkeys(identities))
        groups = dict(zip(distinct, self.load(distinct), strict=True))
        shown = {id_: self._result(group) for id_, group in groups.items() if group}
        outputs = []
        for id_, (message, values) in zip(identities, evaluated, strict=True):
            try:
                group = groups[id_] = self._add(id_, groups[id_], values)
            except Fault as fault:
                batch.reject(message, fault)
                if batch.halting:
                    break
                continue
            if (result := self._result(group)) != shown.get(id_):
                shown[id_] = result
                outputs.append(Message(group["key"], result, message.headers, message.origin))
        return outputs

    def _add(self, id_: bytes, group: Document | None, values: Document) -> Document:
        group = group or {"_id": values.get("key"), "key": key_for(values.get("key"))}
        group = {"_id": group["_id"], "key": group["key"]} | {
            each.slot: each.accumulator.add(group.get(each.slot), values.get(each.slot, MISSING))
            for each in self._fields
        }
        try:
            self.save(id_, group)
        except StateTooLargeError as error:
            cure = "Group by a finer key, or collect less with $push, $addToSet and $mergeObjects."
            raise Fault("state_too_large", f"A message would bring its group to {error}.", cure) from None
        return group

    def _result(self, group: Document) -> bytes:
        fields = {each.name: each.accumulator.result(group.get(each.slot)) for each in self._fields}
        return rawbson.raw(self._heading(group) | fields)[1:]

    def _heading(self, group: Document) -> Document:
        return {"_id": group["_id"]}


class Group(_Grouping):
    def __init__(self, spec: Any, place: Place) -> None:
        if not isinstance(spec, dict) or "_id" not in spec:
            raise ValueError('Expected an object with "_id". Add it: an expression, or null for one group of all.')
        collection = _Kept.model_validate({"_collection": spec.get("_collection")}).collection
        native = {name: value for name, value in spec.items() if name != "_collection"}
        fields = {name: value for name, value in native.items() if name != "_id"}
        self._define({"$group": native}, _group_key(spec["_id"]), fields, collection, place)


def _group_key(key: Any) -> Any:
    """MongoDB reads a missing value as null in a key of one field, and leaves it out of a key of several."""
    if isinstance(key, dict) and len(key) == 1:
        [(name, member)] = key.items()
        if not str(name).startswith("$"):
            return {name: {"$ifNull": [member, None]}}
    return key


class _BucketOptions(_Kept):
    group_by: Any
    boundaries: list[Any] = Field(min_length=2)
    default: Any = None
    output: dict[str, Any] = Field(default_factory=lambda: {"count": {"$sum": 1}})


class Bucket(_Grouping):
    def __init__(self, spec: Any, place: Place) -> None:
        options = _BucketOptions.model_validate(spec)
        branches = [
            {"case": {"$and": [{"$gte": ["$$value", low]}, {"$lt": ["$$value", high]}]}, "then": low}
            for low, high in pairwise(options.boundaries)
        ]
        # Null is a bucket's name like any other.
        default = {"default": options.default} if "default" in spec else {}
        bucket = {"$switch": {"branches": branches, "default": "$$REMOVE"} | default}
        native = {"groupBy": options.group_by, "boundaries": options.boundaries, "output": options.output} | default
        key = {"$let": {"vars": {"value": options.group_by}, "in": bucket}}
        self._define({"$bucket": native}, key, options.output, options.collection, place)

    def _add(self, id_: bytes, group: Document | None, values: Document) -> Document:
        if "key" not in values:
            raise Fault("stage_failed", "A message falls outside the boundaries.", 'Add a "default" bucket.')
        return super()._add(id_, group, values)


class Count(_Grouping):
    def __init__(self, spec: Any, place: Place) -> None:
        if not isinstance(spec, str):
            raise ValueError('Expected the name of the result. Write it like {"$count": "orders"}.')
        self._define({"$count": spec}, None, {spec: {"$count": {}}}, None, place)

    def _heading(self, group: Document) -> Document:
        return {}
