"""A connector's JSON or `.properties` file, as the registry of a worker that runs that connector alone."""

import os
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr, ValidationError

from mongezium.connect import access
from mongezium.connect.plugin import NAME, Config, Draft, PropertyFinding
from mongezium.connect.producer import PREFIX, SERVERS, own_producer
from mongezium.connect.translation import Partitioner, Translation, partitioner, plugin_of, report_at
from mongezium.registry import names
from mongezium.registry.checks import Checks
from mongezium.registry.document import Document
from mongezium.registry.model import Registry
from mongezium.registry.problems import Place, RegistryError, suggestion
from mongezium.registry.relations import MAPPINGS
from mongezium.registry.values import scalar_text

_BESIDE_CONFIG = ("name", "config", "initial_state", "tasks", "type")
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
    config = read_config(document, path)
    with access.trusted(path.parent) as trust:
        translation = Translation(config[NAME], config, checks)
        data = registry_data(config, translation.draft)
    if not translation.findings():
        try:
            registry = ConnectorRegistry.model_validate(data, context={"folder": path.parent, "checks": checks})
        except ValidationError as failure:
            for error in failure.errors():
                _blame(translation.draft, error["loc"], str(error["ctx"]["error"]))
    require_none(document, translation.findings())
    registry._config, registry._warnings = config, translation.warnings()
    registry._files, registry._folder = tuple(dict.fromkeys(trust.files_read)), path.parent
    return registry


def read_config(document: Document, path: Path) -> Config:
    """The properties as text, with a name and a class that exists."""
    data, config = document.data, Config()
    within: Place = ("config",) if isinstance(data.get("config"), dict) else ()
    for key, value in (data["config"] if within else data).items():
        if isinstance(text := scalar_text(value), str):
            config[str(key)] = text
        elif value is not None:
            document.report((*within, key), "A property is text. Write a list with commas, and JSON inside a string.")
    if within:
        for key in data.keys() - _BESIDE_CONFIG:
            document.report((key,), f"Unknown key. {suggestion(str(key), _BESIDE_CONFIG, 'keys')}")
        if str(data.get("initial_state") or "RUNNING").upper() != "RUNNING":
            document.report(("initial_state",), "A file's connector starts running. Remove this, or POST the file.")
        if data.get(NAME) is not None and config.setdefault(NAME, str(data[NAME])) != str(data[NAME]):
            document.report((NAME,), "The config has another name. Make the two names the same.")
    config.setdefault(NAME, path.stem)
    try:
        plugin_of(config)
    except RegistryError as error:
        require_none(document, [(each.place, each.message) for each in error.problems])
    require_none(document, [])
    return config


def require_none(document: Document, findings: list[PropertyFinding]) -> None:
    for name, message in findings:
        document.report((name,), message, document.offsets.get(("config", name)))
    if document.problems:
        raise document.error()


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
