"""Which documents, and which of their fields, go to the topic."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, PlainValidator

from mongezium.registry.problems import Finding, quoted
from mongezium.registry.queries import extended_json, words_in
from mongezium.registry.values import Settings, Text

Operation = Literal["insert", "update", "replace", "delete"]
OPERATIONS: tuple[Operation, ...] = get_args(Operation)

_UNFIT = dict.fromkeys(("$where", "$text", "$near", "$nearSphere"), "works on a collection, but not on a change")
_UNFIT |= dict.fromkeys(
    ("$rand", "$sampleRate", "$$NOW", "$$CLUSTER_TIME"), "would judge one document differently from time to time"
)


def _checked_filter(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError('Expected a MongoDB query, such as {"status": "paid"}.')
    extended_json(given)
    if word := next((each for each in words_in(given) if each in _UNFIT), None):
        raise ValueError(f"{word} {_UNFIT[word]}. Write the filter without it.")
    return given


def _checked_path(path: str) -> str:
    steps = path.split(".")
    if "" in steps or "*" in steps or any(step.startswith("$") for step in steps):
        raise ValueError(f'{quoted(path)} is not a path. Write field names with dots between, such as "card.number".')
    if any(step.isdecimal() for step in steps[1:]):
        cause = f"{quoted(path)} has a number, which could be a field or a place in an array."
        raise ValueError(f"{cause} A path reaches every element of an array: leave the number out, or name its parent.")
    return path


def _checked_name(name: str) -> str:
    if "." in name or name.startswith("$"):
        raise ValueError(f"{quoted(name)} is not a field's name. A field keeps its place, so give only its new name.")
    return name


Filter = Annotated[dict[str, Any], PlainValidator(_checked_filter, json_schema_input_type=dict[str, Any])]
Path = Annotated[Text, AfterValidator(_checked_path)]
Paths = tuple[Path, ...]


class Fields(Settings):
    """Dotted paths, which also reach into arrays. `_id` is always sent."""

    include: Paths | None = None
    """Send only these."""
    exclude: Paths = ()
    """Send all but these."""
    mask: Paths = ()
    """Send "***" in place of these values."""
    rename: dict[Path, Annotated[Text, AfterValidator(_checked_name)]] = Field(default_factory=dict)
    """The new name of the field at each path, applied in turn and after the other three."""

    @property
    def hides(self) -> bool:
        return self.include is not None or bool(self.exclude or self.mask)

    def plus(self, more: "Fields") -> "Fields":
        both = None if self.include is None and more.include is None else (*(self.include or ()), *(more.include or ()))
        paths = {"include": both, "exclude": (*self.exclude, *more.exclude), "mask": (*self.mask, *more.mask)}
        return self.model_copy(update=paths | {"rename": self.rename | more.rename})

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterator[Finding]:
        if "include" in data and data.get("exclude"):
            yield ("exclude",), 'Both "include" and "exclude" are given. Keep one.'
        for key in ("exclude", "mask"):
            for index, path in enumerate(paths if isinstance(paths := data.get(key), list) else ()):
                if str(path).partition(".")[0] == "_id":
                    yield (key, index), "`_id` is the record's key, so it cannot be hidden. Remove this path."
