"""What a connector class has to provide. Each one is a module with a `PLUGIN`, listed in `translation.PLUGINS`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mongezium.errors.redaction import redact
from mongezium.registry.problems import Problem, RegistryError

Config = dict[str, str]
# A property's name, and what is wrong with it.
PropertyFinding = tuple[str, str]

NAME = "name"
CLASS = "connector.class"
TASKS = "tasks.max"
# Kafka Connect's own way to name the version of a connector's plugin.
VERSION = "connector.plugin.version"


@dataclass(frozen=True)
class Definition:
    name: str
    documentation: str
    type: Literal["STRING", "BOOLEAN", "INT", "DOUBLE", "PASSWORD"] = "STRING"
    required: bool = False
    default: str | None = None
    choices: tuple[str, ...] = ()
    group: str = "Common"


COMMON = (
    Definition(NAME, "The connector's name.", required=True),
    Definition(CLASS, "The connector's class, in full or by its last part.", required=True),
    Definition(TASKS, "Accepted, but a connector has one task. Use `slices` to spread the work.", "INT", default="1"),
)


@dataclass
class Draft:
    """Properties put in the registry's own terms, and not validated yet."""

    mapping: dict[str, Any] = field(default_factory=dict)
    # The collections of a `namespacePattern` that spells them all out.
    namespaces: list[str] | None = None
    # The databases of a `namespacePattern` that captures all of their collections.
    databases: list[str] | None = None
    url: str | None = field(default=None, repr=False)
    # As the registry's `createTopics`. None leaves it to the registry.
    create_topics: object = None
    # As the registry's `schemaRegistry`. None leaves it to the registry.
    schema_registry: dict[str, Any] | None = field(default=None, repr=False)
    # The property behind each mapping key, `url` and `createTopics`, where it is spelled otherwise.
    properties: dict[str, str] = field(default_factory=dict)
    findings: list[PropertyFinding] = field(default_factory=list)
    # What the plugin itself found wrong. Whatever the model then finds in these only follows from that.
    refused: set[str] = field(default_factory=set)
    # Properties that are accepted, and why they do less here than their author expects.
    warnings: list[PropertyFinding] = field(default_factory=list)
    # The `producer.override.*` properties, by the Java client's names.
    producer: Config = field(default_factory=dict, repr=False)
    exactly_once: bool = False
    # Whose version a `plugin.path` or a transform's `plugin.version` would be.
    from_debezium: bool = False


def _feed_partition(config: Config, namespace: str, topic: str) -> dict[str, str]:
    return {"namespace": namespace, "topic": topic}


@dataclass(frozen=True)
class Plugin:
    class_name: str
    definitions: Callable[[], Sequence[Definition]]
    # Gets the properties without the common ones, and with their placeholders filled in.
    translate: Callable[[Config], Draft]
    # The source partition that stands for a feed in `/offsets`. Feeds may share one.
    partition: Callable[[Config, str, str], dict[str, str]] = _feed_partition

    def is_called(self, name: str) -> bool:
        short = self.class_name.rpartition(".")[2]
        return name.strip() in (self.class_name, short, short.removesuffix("Connector"))


def refusal(findings: Iterable[PropertyFinding]) -> RegistryError:
    return RegistryError(Problem("", None, None, redact(place), redact(message)) for place, message in findings)
