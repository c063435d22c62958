"""Files of connectors' configs, and the registry of a worker that runs one such file alone."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import PrivateAttr, ValidationError

from mongezium.connect import access
from mongezium.connect.files import strimzi
from mongezium.connect.files.written import State, WrittenConfig
from mongezium.connect.plugin import NAME, Config, Draft
from mongezium.connect.producer import PREFIX, SERVERS, own_producer
from mongezium.connect.translation import Partitioner, Translation, partitioner, plugin_of, report_at
from mongezium.registry import names
from mongezium.registry.checks import Checks
from mongezium.registry.loading import is_connector, is_resource, read_document
from mongezium.registry.model import Registry
from mongezium.registry.problems import Place, RegistryError, suggestion
from mongezium.registry.relations import MAPPINGS
from mongezium.registry.text.document import Document

_BESIDE_CONFIG = ("name", "config", "initial_state", "tasks", "type")
_STARTS_RUNNING = "A file's connector starts running."
# With the connector's name, these set a deployment apart. Editing one changes the topics anyway.
_IDENTITY = ("topic.prefix", "database", "topic")


class ConnectorRegistry(Registry):
    _config: Config = PrivateAttr()
    _warnings: tuple[str, ...] = PrivateAttr()
    _files: tuple[Path, ...] = PrivateAttr()
    _folder: Path = PrivateAttr()

    @property
    def config(self) -> Config:
        """As written, with its secrets."""
        return self._config

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._warnings

    def partitioner(self) -> Partitioner:
        with access.trusted(self._folder):
            return partitioner(self._config)

    def secret_files(self) -> tuple[Path, ...]:
        return self._files


def load_connector(document: Document, path: Path, checks: Checks) -> ConnectorRegistry:
    notes: list[str] = []
    written = _only_one(configs_in(document, path, notes), document)
    config = written.config
    with access.trusted(path.parent) as trust:
        translation = Translation(written.name, config, checks)
        data = registry_data(config, translation.draft)
    if not translation.findings():
        try:
            registry = ConnectorRegistry.model_validate(data, context={"folder": path.parent, "checks": checks})
        except ValidationError as failure:
            for error in failure.errors():
                _blame(translation.draft, error["loc"], str(error["ctx"]["error"]))
    if translation.findings():
        raise written.refusal(translation.findings())
    registry._config, registry._warnings = config, (*translation.warnings(), *notes)
    registry._files, registry._folder = tuple(dict.fromkeys(trust.files_read)), path.parent
    return registry


def read_configs(path: Path, notes: list[str] | None = None) -> list[WrittenConfig]:
    """The connectors of a JSON, `.properties` or YAML file, each with a name and a class that exists.

    There are none in a file of other Kubernetes resources. What is passed over is told in `notes`. Raises
    `RegistryError`.
    """
    return configs_in(read_document(path), path, [] if notes is None else notes)


def configs_in(document: Document, path: Path, notes: list[str]) -> list[WrittenConfig]:
    data = document.data
    _let_the_last_count(document, notes)
    if is_resource(data):
        configs = strimzi.read_connectors(document, notes)
    elif is_connector(data):
        configs = [_read_config(document, data, (), path.stem)]
    elif isinstance(data, list) and data and all(map(is_connector, data)):
        configs = [_read_config(document, each, (at,), f"{path.stem}-{at + 1}") for at, each in enumerate(data)]
    else:
        raise document.refusal((), "This has no `connector.class`. Give a connector's JSON, .properties or YAML file.")
    for each in configs:
        try:
            plugin_of(each.config)
        except RegistryError as error:
            document.problems += each.refusal((problem.place, problem.message) for problem in error.problems).problems
    if document.problems:
        raise document.error()
    return configs


def _let_the_last_count(document: Document, notes: list[str]) -> None:
    """Kafka Connect takes a key that is written twice, as `_comment` often is."""
    repeated = [each for each in document.problems if each.message.startswith("Duplicate key")]
    notes += (str(replace(each, message="This is written more than once. The last one counts.")) for each in repeated)
    document.problems = [each for each in document.problems if each not in repeated]


def _read_config(document: Document, data: dict[str, Any], place: Place, default_name: str) -> WrittenConfig:
    wrapped = isinstance(data.get("config"), dict)
    written = WrittenConfig(document, (*place, "config") if wrapped else place)
    written.take(data["config"] if wrapped else data)
    if wrapped:
        for key in data.keys() - _BESIDE_CONFIG:
            document.report((*place, key), f"Unknown key. {suggestion(str(key), _BESIDE_CONFIG, 'keys')}")
        state = str(data.get("initial_state") or "RUNNING").upper()
        if state not in get_args(State):
            document.report((*place, "initial_state"), f"This is no state. Use {', '.join(get_args(State))}.")
        written.state = cast(State, state)
        if data.get(NAME) is not None and written.config.setdefault(NAME, str(data[NAME])) != str(data[NAME]):
            document.report((*place, NAME), "The config has another name. Make the two names the same.")
    written.config.setdefault(NAME, default_name)
    return written


def _only_one(configs: list[WrittenConfig], document: Document) -> WrittenConfig:
    if not configs:
        raise document.refusal((), "None of these resources is a KafkaConnector. Give a file that has one.")
    if len(configs) > 1:
        raise document.refusal((), f"This holds {len(configs)} connectors. List it in a registry's `connectors`.")
    if configs[0].state != "RUNNING":
        if is_resource(document.data):
            raise configs[0].refusal([("spec.state", f"{_STARTS_RUNNING} Remove `state` and `pause`.")])
        raise document.refusal(("initial_state",), f"{_STARTS_RUNNING} Remove this, or POST the file.")
    return configs[0]


def registry_data(config: Config, draft: Draft) -> dict[str, Any]:
    producer = own_producer(draft)
    data = {
        "name": os.environ.get("MONGEZIUM_NAME") or _deployment_name(config),
        "persistence": {"url": draft.url} if draft.url is not None else None,
        "stream": {"producer": producer} if producer else None,
        "schemaRegistry": draft.schema_registry,
        "createTopics": draft.create_topics,
        MAPPINGS: [{"name": config[NAME]} | draft.mapping],
    }
    return {key: value for key, value in data.items() if value is not None}


def _deployment_name(config: Config) -> str:
    """Unrelated connectors often share a name, such as that of a tutorial."""
    try:
        parts = [access.filled(config[key]).strip() for key in _IDENTITY if config.get(key)]
    except ValueError:
        # The translation has reported that placeholder.
        parts = []
    return names.derived_name(".".join([*parts, config[NAME]]), "")


def _blame(draft: Draft, place: Place, message: str) -> None:
    match place:
        case ("collectionMappings", _, _, *_):
            report_at(draft, place[2:], message)
        case ("persistence", *_):
            report_at(draft, ("url",), message)
        case ("stream", _, name, *_):
            draft.findings.append((f"{PREFIX}{name}", message))
        case ("stream", *_):
            draft.findings.append((SERVERS, "No Kafka broker is named. Add this, or set KAFKA_BOOTSTRAP_SERVERS."))
        case _:
            report_at(draft, place or ("name",), message)
