"""A mapping's `outbox`, and the settings of the Debezium transform for which it stands."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from mongezium.registry import names
from mongezium.registry.formats.converters import Converters, ConverterSettings
from mongezium.registry.problems import quoted
from mongezium.registry.transforms.base import Effect, TransformSettings
from mongezium.registry.transforms.debezium import WithCommas, replacement_problems
from mongezium.registry.transforms.predicates import JavaPattern
from mongezium.registry.values import Scalar, Settings, Text, reject

_ROUTE = "{route}"


class Placement(NamedTuple):
    """Where one more field of an outbox document goes, and under which name."""

    field: str
    place: str
    name: str

    @classmethod
    def of(cls, entry: str) -> "Placement":
        field, *rest = (each.strip() for each in entry.split(":"))
        if not field or len(rest) not in (1, 2) or rest[0].lower() not in ("header", "envelope", "partition"):
            raise ValueError(
                f"{quoted(entry)} does not place a field. "
                "Write `field:header`, `field:envelope` or `field:partition`, and then `:name` for another name."
            )
        return cls(field, rest[0].lower(), rest[1] if rest[1:] and rest[1] else field)


def _checked_placement(entry: str) -> str:
    Placement.of(entry)
    return entry


class MongoEventRouter(TransformSettings):
    """Debezium's outbox router. Each inserted document is a message, which says where it goes."""

    PACKAGE: ClassVar[str] = "io.debezium.connector.mongodb.transforms.outbox"

    type: Literal["MongoEventRouter"]
    collection_field_event_id: Scalar = "_id"
    """The field that becomes the header `id`."""
    collection_field_event_key: Scalar = "aggregateid"
    collection_field_event_type: Scalar = "type"
    """It has no effect."""
    collection_field_event_timestamp: Scalar = ""
    """The field that holds the record's timestamp, in milliseconds."""
    collection_field_event_payload: Scalar = "payload"
    collection_field_event_schema_version: Scalar = ""
    """The field that holds the version of the envelope's schema."""
    collection_fields_additional_placement: Annotated[
        tuple[Annotated[Scalar, AfterValidator(_checked_placement)], ...], WithCommas
    ] = ()
    """More fields to send, such as `type:header:eventType`, `type:envelope` or `shard:partition`."""
    collection_field_additional_missing: Literal["error", "ignore"] = "error"
    """What to do with a document that lacks one of those."""
    collection_expand_json_payload: bool = False
    """Send a payload that is a subdocument as a struct, and not as JSON text."""
    route_by_field: Scalar = "aggregatetype"
    route_topic_regex: JavaPattern = "(?<routedByValue>.*)"
    route_topic_replacement: Scalar = "outbox.event.${routedByValue}"
    route_tombstone_on_empty_payload: bool = False
    table_op_invalid_behavior: Literal["warn", "error", "fatal"] = "warn"
    """For an update: log it at one of two levels and send nothing, or follow `onError`."""

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        problems = [
            *replacement_problems("routeTopicReplacement", self.route_topic_regex, self.route_topic_replacement)
        ]
        inside = ["payload", *(each.name for each in self.placements if each.place == "envelope")]
        problems += [
            (("collectionFieldsAdditionalPlacement",), f"Two fields would be called {quoted(name)}. Rename one.")
            for name in {name for name in inside if inside.count(name) > 1}
        ]
        reject(problems)
        return self

    @property
    def placements(self) -> list[Placement]:
        return [Placement.of(each) for each in self.collection_fields_additional_placement]

    @property
    def effects(self) -> frozenset[Effect]:
        return frozenset({"key", "value", "topic", "drop"})


def _checked_topic(template: str) -> str:
    if "{" in (filled := template.replace(_ROUTE, "x")):
        raise ValueError(f"{quoted(template)} has an unknown placeholder. Use {_ROUTE}.")
    names.checked_topic(filled)
    return template


def _checked_header(entry: str) -> str:
    if entry.count(":") > 1 or not entry.partition(":")[0].strip():
        raise ValueError(f"{quoted(entry)} does not name one field. Write `field` or `field:header`.")
    return entry


class Outbox(Settings):
    """Each inserted document is a message, which says where it goes. The options name its fields."""

    topic: Annotated[Text, AfterValidator(_checked_topic)] = f"outbox.event.{_ROUTE}"
    """Where a message goes. `{route}` stands for the value of the field `routeBy`."""
    route_by: Text = "aggregatetype"
    key: Text = "aggregateid"
    payload: Text = "payload"
    id: Text = "_id"
    """The field that becomes the header `id`."""
    timestamp: Text | None = None
    """A date, or milliseconds. By default, the record has the time at which it is made."""
    headers: Annotated[tuple[Annotated[Text, AfterValidator(_checked_header)], ...], WithCommas] = ()
    """More fields to send as headers where a document has them, each `field` or `field:header`."""
    tombstones: bool = False
    """Send a tombstone for a payload that is null or blank."""
    on_update: Literal["warn", "fail"] = "warn"
    """For a message that is changed: log that and send nothing, or follow `onError`."""

    @property
    def transforms(self) -> tuple[TransformSettings, ...]:
        headers = (each.partition(":") for each in self.headers)
        options = {
            "type": "MongoEventRouter",
            "collectionFieldEventId": self.id,
            "collectionFieldEventKey": self.key,
            "collectionFieldEventPayload": self.payload,
            "collectionFieldEventTimestamp": self.timestamp,
            "collectionFieldsAdditionalPlacement": [f"{field}:header:{name}" for field, _, name in headers],
            "collectionFieldAdditionalMissing": "ignore",
            "collectionExpandJsonPayload": True,
            "routeByField": self.route_by,
            "routeTopicReplacement": self.topic.replace(_ROUTE, "${routedByValue}"),
            "routeTombstoneOnEmptyPayload": self.tombstones,
            "tableOpInvalidBehavior": "fatal" if self.on_update == "fail" else "warn",
        }
        return (MongoEventRouter.model_validate(options),)

    @property
    def converters(self) -> Converters:
        """How its records are written, unless the mapping names converters."""
        return Converters(key=ConverterSettings(type="string"), value=ConverterSettings(type="json"))


def _switched(given: object) -> object:
    return {} if given in (True, "true") else None if given in (False, "false") else given


OutboxOption = Annotated[Outbox | None, BeforeValidator(_switched, json_schema_input_type=Outbox | bool | None)]
MODELS: tuple[type[TransformSettings], ...] = (MongoEventRouter,)
