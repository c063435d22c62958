"""From the properties of a transform or predicate to its settings model, whose keys are their names in camelCase."""

from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import ValidationError

from mongezium.connect.plugin import Draft
from mongezium.connect.reading import Reader
from mongezium.registry.values import Settings

_Model = TypeVar("_Model", bound=Settings)
# Kafka Connect reads these itself.
OF_CONNECT = ("type", "predicate", "negate", "plugin.version")


def property_name(field: str) -> str:
    return field.replace("_", ".").replace("rewrite.with.id", "rewrite-with-id")


def read_options(
    reader: Reader, prefix: str, model: type[_Model], fixed: dict[str, Any], passed_over: Collection[str] = ()
) -> _Model | None:
    """None if any is refused. `fixed` has the keys that are no options, and `passed_over` names properties."""
    keys = {property_name(name): field.alias or name for name, field in model.model_fields.items()}
    given = {
        name: text.strip() for name, text in reader.under(prefix).items() if name not in (*OF_CONNECT, *passed_over)
    }
    reader.warn_unknown([prefix + name for name in given], [prefix + name for name in keys])
    options = {keys[name]: text for name, text in given.items() if name in keys}
    names = {key: name for name, key in keys.items()}
    while True:
        try:
            return model.model_validate(options | fixed)
        except ValidationError as failure:
            problems = [(str((*each["loc"], "type")[0]), str(each["ctx"]["error"])) for each in failure.errors()]
        # An empty property counts as unset, unless its option takes empty text.
        if not (unset := {key for key, _ in problems if options.get(key) == ""}):
            break
        options = {key: text for key, text in options.items() if key not in unset}
    for key, message in problems:
        reader.refuse(prefix + names.get(key, "type"), message.replace("This key is", "This is"))
    return None


def written(settings: Settings) -> dict[str, Any]:
    """As a registry has it."""
    return settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def append(draft: Draft, transform: Settings) -> None:
    draft.mapping["transforms"] = [*draft.mapping.get("transforms", ()), written(transform)]
