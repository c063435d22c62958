"""The base of every settings model, and the kinds of value that they share."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails

from mongezium.registry.problems import Finding, folded, quoted, suggestion


class Settings(BaseModel):
    """Null means the default, a choice may be spelled loosely, and an unknown key gets a suggestion."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterable[Finding]:
        """Fill in `data` and check its keys against each other.

        This sees unvalidated data, so that its findings are reported along with every wrong value.
        """
        return ()

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, given: Any, handler: Any) -> Self:
        data, findings = given, list[Finding]()
        if isinstance(given, dict):
            data = {key: value for key, value in given.items() if value is not None}
            findings += cls._complete(data)
            findings += _normalise(data, _keys(cls))
        try:
            settings: Self = handler(data)
        except ValidationError as failure:
            findings += [(each["loc"], _message(each)) for each in failure.errors()]
        reject(findings)
        return settings


def reject(findings: Iterable[Finding]) -> None:
    """From inside a validator, report each finding at its own place. Does nothing if there are none."""
    if errors := [_error(*each) for each in findings]:
        raise ValidationError.from_exception_data("registry", errors, hide_input=True)


@cache
def _keys(model: type[Settings]) -> dict[str, tuple[str, ...]]:
    """Each key of a model, with its choices if it has any."""
    return {
        field.alias or name: get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        for name, field in model.model_fields.items()
    }


def _normalise(data: dict[str, Any], keys: dict[str, tuple[str, ...]]) -> Iterable[Finding]:
    for key, value in list(data.items()):
        if key not in keys:
            del data[key]
            yield (str(key),), f"Unknown key. {suggestion(str(key), keys, 'keys')}"
        elif (choices := keys[key]) and value not in choices:
            meant = next((each for each in choices if is_spelling_of(value, each)), None)
            data[key] = meant or choices[0]
            if meant is None:
                hint = suggestion(value if isinstance(value, str) else "", choices, "values")
                yield (key,), f"{quoted(value)} is not a valid value. {hint}"


def is_spelling_of(value: object, choice: str) -> bool:
    return isinstance(value, str) and folded(value) == folded(choice)


def _error(place: tuple[str | int, ...], message: str) -> InitErrorDetails:
    place = tuple(step if isinstance(step, int) else _encodable(step) for step in place)
    return {"type": "value_error", "loc": place, "input": None, "ctx": {"error": _encodable(message)}}


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


_MESSAGES = {
    "missing": "This key is required. Add it.",
    "model_type": "Expected an object of keys and values.",
    "dict_type": "Expected an object of keys and values.",
    "tuple_type": "Expected a list.",
    "string_type": "Expected text.",
    "string_too_short": "This is empty. Give it a value.",
    "bool_type": "Expected true or false.",
    "bool_parsing": "Expected true or false.",
}


def _message(error: Any) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return _MESSAGES.get(error["type"]) or f"{error['msg'].replace('Input should be', 'Expected')}."


def scalar_text(value: object) -> object:
    """Numbers and booleans as the text that was written."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Expected a number, not true or false.")
    return value


def _name_text(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Expected text, not true or false. Put it in quotes if it is a name.")
    text = scalar_text(value)
    if isinstance(text, str) and (text != text.strip() or not text.isprintable()):
        raise ValueError(f"{quoted(text)} has a space at one end or an invisible character. Remove it.")
    return text


Text = Annotated[str, Field(min_length=1), BeforeValidator(_name_text)]
Scalar = Annotated[str, BeforeValidator(scalar_text, json_schema_input_type=str | float | bool)]
Count = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_not_boolean)]
Seconds = Annotated[float, Field(gt=0, le=86_400), BeforeValidator(_not_boolean)]
