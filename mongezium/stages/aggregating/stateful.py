"""What the stages that keep state share: whose it is, and where it goes."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar
from weakref import WeakValueDictionary

from pydantic import AfterValidator

from mongezium.codec import rawbson
from mongezium.registry.problems import quoted
from mongezium.registry.values import Text
from mongezium.stages.base import Environment, Place, Stage
from mongezium.stages.message import Document


def _checked_collection(name: str) -> str:
    if "$" in name or ".." in f".{name}." or name.startswith("system.") or len(name.encode()) > 190:
        raise ValueError(f"{quoted(name)} cannot name a collection. Use up to 190 letters, digits, - and _.")
    return name


CollectionName = Annotated[Text, AfterValidator(_checked_collection)]

# The open stages, by the state that they use.
_users: "WeakValueDictionary[tuple[object, ...], Stateful]" = WeakValueDictionary()


class Stateful(Stage):
    stateful = True
    kind: ClassVar[str]
    _use: tuple[object, ...] = ()

    def keep_in(self, collection: str | None, meaning: Any, place: Place) -> None:
        """With no `collection`, the state lasts for as long as `meaning` stays the same, wherever the stage moves."""
        # Part of every id: commits are numbered by part, so two parts must not meet even in one collection.
        self._scope = [place.application, place.owner, self.kind]
        digest = hashlib.sha256(rawbson.raw([*self._scope, meaning])).hexdigest()[:16]
        self._collection = collection or f"mongezium.{self.kind}.{digest}"
        self._index = place.index

    def open(self, environment: Environment) -> None:
        self.environment = environment
        self._state = environment.state(self._collection)
        self._use = id(environment), self._collection, *self._scope
        first = _users.setdefault(self._use, self)
        if first._index != self._index:
            raise ValueError(f"It would share the state of stage {first._index + 1}. Name another collection for it.")

    def close(self) -> None:
        if _users.get(self._use) is self:
            del _users[self._use]

    def load(self, ids: Iterable[Any]) -> list[Document | None]:
        return self._state.get([[*self._scope, each] for each in ids])

    def save(self, id_: Any, document: Document | None) -> None:
        self._state.put([*self._scope, id_], document)
