"""The settings of Apache Kafka's own transforms."""

import re
from functools import cached_property
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from mongezium.registry import expressions, java_regex
from mongezium.registry.options.rewrites import Rewrite
from mongezium.registry.problems import quoted
from mongezium.registry.transforms.base import Effect, TransformSettings
from mongezium.registry.transforms.predicates import JavaPattern, TopicNameMatches
from mongezium.registry.transforms.spelling import DatePattern, Filled, Names, Pairs, SomeNames, Trimmed, field_path
from mongezium.registry.values import reject

CastType = Literal["int8", "int16", "int32", "int64", "float32", "float64", "boolean", "string"]
_CAST_TYPES: dict[str, CastType] = {each: each for each in get_args(CastType)}
# With a choice or a lazy repeat, an expression's first match may be shorter than the name.
_MAY_LEAVE_A_REST = re.compile(r"\||[*+?}]\?")
_NOT_IN_A_TOPIC = re.compile(r"[^a-zA-Z0-9._-]")


class ReadsFields(TransformSettings):
    replace_null_with_default: bool = True
    """Read a field that is null as its schema's default."""


class Cast(ReadsFields):
    """Changes the types of fields, or of the whole key or value."""

    type: Literal["Cast$Key", "Cast$Value"]
    spec: Pairs
    """Entries such as `total:float64`, or one type alone for the whole."""

    @cached_property
    def casts(self) -> dict[str | None, CastType]:
        """By field. None stands for the whole."""
        entries = (each.rpartition(":") for each in self.spec)
        return {name.strip() if colon else None: _CAST_TYPES[kind.strip().lower()] for name, colon, kind in entries}

    @field_validator("spec")
    @classmethod
    def _check_spec(cls, spec: tuple[str, ...]) -> tuple[str, ...]:
        if not spec or (len(spec) > 1 and not all(":" in each for each in spec)):
            raise ValueError("Expected entries such as total:float64, or one type alone for the whole key or value.")
        for each in spec:
            if each.split(":", 1)[-1].strip().lower() not in _CAST_TYPES:
                raise ValueError(f"{quoted(each)} names no type to cast to. Use one of {', '.join(_CAST_TYPES)}.")
        return spec


class DropHeaders(TransformSettings):
    """Removes headers."""

    type: Literal["DropHeaders"]
    headers: SomeNames


class ExtractField(ReadsFields):
    """Replaces the key or value with one of its fields."""

    type: Literal["ExtractField$Key", "ExtractField$Value"]
    field: Trimmed
    field_syntax_version: Literal["V1", "V2"] = "V1"
    """With `V2`, dots lead into nested fields, and backticks enclose a name that has a dot."""

    @cached_property
    def path(self) -> tuple[str, ...]:
        return field_path(self.field) if self.field_syntax_version == "V2" else (self.field,)

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        try:
            _ = self.path
        except ValueError as error:
            reject([(("field",), str(error))])
        return self


class Filter(TransformSettings):
    """Leaves out the records that meet the predicate."""

    type: Literal["Filter"]

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"drop"})


class Flatten(TransformSettings):
    """Moves nested fields to the top, under their joined names."""

    type: Literal["Flatten$Key", "Flatten$Value"]
    delimiter: Trimmed = "."


class HeaderFrom(ReadsFields):
    """Copies or moves fields into headers."""

    type: Literal["HeaderFrom$Key", "HeaderFrom$Value"]
    fields: SomeNames
    headers: SomeNames
    """A header's name for each of the fields."""
    operation: Literal["copy", "move"]

    @property
    def effects(self) -> frozenset[Effect]:
        return super().effects if self.operation == "move" else frozenset()

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.fields) != len(self.headers):
            counts = f"This has {len(self.headers)} and `fields` has {len(self.fields)}"
            reject([(("headers",), f"{counts}. Name one header for each field.")])
        return self


class HoistField(TransformSettings):
    """Wraps the key or value in an object with one field."""

    type: Literal["HoistField$Key", "HoistField$Value"]
    field: Trimmed


class InsertField(ReadsFields):
    """Adds fields. A name that ends in `!` is required in the schema."""

    type: Literal["InsertField$Key", "InsertField$Value"]
    topic_field: Trimmed | None = None
    partition_field: Trimmed | None = None
    """Always null, since a record gets its partition after the transforms."""
    offset_field: Trimmed | None = None
    """Refused: only a sink connector's records have an offset."""
    timestamp_field: Trimmed | None = None
    """Null, unless an earlier transform gave the record a timestamp."""
    static_field: Trimmed | None = None
    static_value: Trimmed | None = None

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.offset_field is not None:
            reject([(("offsetField",), "A record has no offset before it is sent, so each would fail. Remove this.")])
        if self.static_field is not None and self.static_value is None:
            reject([(("staticValue",), "The static field needs a value. Add it.")])
        if {self.topic_field, self.partition_field, self.timestamp_field, self.static_field} == {None}:
            raise ValueError("This inserts nothing. Name a static, topic, timestamp or partition field.")
        return self


class InsertHeader(TransformSettings):
    """Adds a header with a fixed value."""

    type: Literal["InsertHeader"]
    header: Trimmed
    value_literal: Trimmed


class MaskField(ReadsFields):
    """Replaces the values of fields with zero, false or nothing, according to their types."""

    type: Literal["MaskField$Key", "MaskField$Value"]
    fields: SomeNames
    replacement: Filled | None = None
    """Used instead, for text and numbers."""


class RegexRouter(TransformSettings):
    """Renames the topics whose whole name matches."""

    type: Literal["RegexRouter"]
    regex: JavaPattern
    replacement: Trimmed
    """It may use the groups, as `$1` or `${name}`."""

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"topic"})

    def route(self, topic: str) -> str:
        """RegexRouter tests the whole name but replaces the first match, which can be shorter."""
        pattern, replacement = self._translated
        first = expressions.fullmatch(pattern, topic) and expressions.match(pattern, topic)
        return first.expand(replacement) + topic[first.end() :] if first else topic

    @property
    def rewrite(self) -> Rewrite:
        """The same as an entry of `topicRewrites`. It holds a TopicNameMatches predicate, and no other kind."""
        pattern, replacement = self._translated
        if _MAY_LEAVE_A_REST.search(pattern):
            whole, rest = java_regex.pattern(self.regex, capturing=False), re.compile(pattern).groups + 1
            pattern = f"(?>{pattern})(.*)"
            if "\\g<0>" in replacement:
                pattern, replacement = f"(?={pattern})(.*)\\{rest}", replacement.replace("\\g<0>", f"\\g<{rest + 1}>")
            pattern, replacement = f"(?=(?:{whole})$){pattern}", f"{replacement}\\g<{rest}>"
        if isinstance(self.predicate, TopicNameMatches):
            condition = java_regex.pattern(self.predicate.pattern, capturing=False)
            pattern = f"(?{'!' if self.negate else '='}(?:{condition})$)(?:{pattern})"
        return Rewrite.model_validate({"pattern": pattern, "replacement": replacement})

    @cached_property
    def _translated(self) -> tuple[str, str]:
        pattern = java_regex.pattern(self.regex)
        return pattern, java_regex.replacement(self.replacement, pattern)

    @model_validator(mode="after")
    def _check_replacement(self) -> Self:
        if not self.regex or not (self.replacement or _MAY_LEAVE_A_REST.search(self._translated[0])):
            reject([(("replacement" if self.regex else "regex",), "This is empty. Give it a value.")])
        try:
            _ = self.rewrite
        except ValidationError as failure:
            reject(
                (("regex" if each["loc"] == ("pattern",) else "replacement",), str(each["ctx"]["error"]))
                for each in failure.errors()
            )
        except ValueError as error:
            reject([(("replacement",), str(error))])
        return self


class ReplaceField(ReadsFields):
    """Removes and renames fields."""

    type: Literal["ReplaceField$Key", "ReplaceField$Value"]
    include: Names | None = None
    """Keep only these."""
    exclude: Names | None = None
    """Remove these, even if they are included."""
    renames: Pairs = ()
    """Entries such as `_id:id`."""
    whitelist: Names = ()
    """The older name of `include`."""
    blacklist: Names = ()
    """The older name of `exclude`."""

    def keeps(self, field: str) -> bool:
        included = self.whitelist if self.include is None else self.include
        excluded = self.blacklist if self.exclude is None else self.exclude
        return field not in excluded and (not included or field in included)

    @field_validator("renames")
    @classmethod
    def _check_renames(cls, renames: tuple[str, ...]) -> tuple[str, ...]:
        for each in renames:
            if each.count(":") != 1 or each.endswith(":"):
                raise ValueError(f"{quoted(each)} is no renaming. Write the old name, a colon and the new name.")
        return renames


class SetSchemaMetadata(ReadsFields):
    """Sets the name or the version of the key's or value's schema."""

    type: Literal["SetSchemaMetadata$Key", "SetSchemaMetadata$Value"]
    schema_name: Trimmed | None = None
    schema_version: Annotated[int, Field(ge=-(2**31), lt=2**31)] | None = None

    @model_validator(mode="after")
    def _check_given(self) -> Self:
        if self.schema_name is None and self.schema_version is None:
            raise ValueError("This sets nothing. Give the schema's name, its version, or both.")
        return self


class TimestampConverter(ReadsFields):
    """Converts between text, Unix time and Kafka Connect's Date, Time and Timestamp."""

    type: Literal["TimestampConverter$Key", "TimestampConverter$Value"]
    target_type: Literal["string", "unix", "Date", "Time", "Timestamp"]
    field: Trimmed = ""
    """By default, the whole key or value."""
    format: DatePattern = ""
    """A pattern for Java's SimpleDateFormat, by which text is read or written."""
    unix_precision: Literal["milliseconds", "seconds", "microseconds", "nanoseconds"] = "milliseconds"

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.target_type == "string" and not self.format:
            reject([(("format",), "Text needs a format. Add one, such as yyyy-MM-dd.")])
        return self


class TimestampRouter(TransformSettings):
    """Puts the record's timestamp into its topic's name."""

    type: Literal["TimestampRouter"]
    topic_format: Trimmed = "${topic}-${timestamp}"
    timestamp_format: DatePattern = "yyyyMMdd"
    """A pattern for Java's SimpleDateFormat."""

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"topic"})

    def route(self, topic: str) -> str | None:
        return None if "${timestamp}" in self.topic_format else self.topic_format.replace("${topic}", topic)

    @field_validator("topic_format")
    @classmethod
    def _check_topic(cls, text: str) -> str:
        if not text or _NOT_IN_A_TOPIC.search(re.sub(r"\$\{(topic|timestamp)\}", "", text)):
            allowed = "letters, digits, dots, hyphens, underscores, ${topic} and ${timestamp}"
            raise ValueError(f"{quoted(text)} gives no topic's name. Use only {allowed}.")
        return text


class ValueToKey(ReadsFields):
    """Makes the key of some of the value's fields."""

    type: Literal["ValueToKey"]
    fields: SomeNames

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"key"})


MODELS: tuple[type[TransformSettings], ...] = (
    *(Cast, DropHeaders, ExtractField, Filter, Flatten, HeaderFrom, HoistField, InsertField, InsertHeader),
    *(MaskField, RegexRouter, ReplaceField, SetSchemaMetadata, TimestampConverter, TimestampRouter, ValueToKey),
)
