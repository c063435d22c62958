"""From a connector's properties to a `Connector`, by way of its plugin."""

from copy import copy
from typing import Any, TypeVar

from pydantic import ValidationError

from mongezium.faults import Fault
from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.connect import access, native
from mongezium.registry.connect.plugin import CLASS, NAME, TASKS, Config, Draft, Objection, Plugin, refusal
from mongezium.registry.connections import MongoConfig, MongoConnection, MongoSettings
from mongezium.registry.connector import Connector
from mongezium.registry.mapping import Mapping
from mongezium.registry.model import CreateTopics, Registry
from mongezium.registry.problems import dotted, quoted, suggestion
from mongezium.registry.redaction import redact
from mongezium.registry.values import Count, Settings

PLUGINS: tuple[Plugin, ...] = (native.PLUGIN,)

_MAX_NAME = 255
_Model = TypeVar("_Model", bound=Settings)


class _Extras(Settings):
    tasks: Count = 1
    create_topics: CreateTopics | None = copy(Registry.model_fields["create_topics"])  # type: ignore[assignment]


def find_plugin(class_name: str) -> Plugin | None:
    return next((plugin for plugin in PLUGINS if plugin.is_called(class_name)), None)


def plugin_of(config: Config) -> Plugin:
    if plugin := find_plugin(config.get(CLASS, "")):
        return plugin
    cause = f"There is no connector class {quoted(config[CLASS])}." if CLASS in config else "This is required."
    raise refusal([(CLASS, f"{cause} Use {' or '.join(each.class_name for each in PLUGINS)}.")])


def connector_from(name: str, config: dict[str, str], registry: Registry) -> Connector:
    """Raises `RegistryError`, with a property's name as the place of each problem."""
    properties, unreadable = _filled(config)
    draft = plugin_of(config).translate(properties)
    draft.properties |= {"tasks": TASKS}
    draft.objections += _check_name(name, config)
    extras = _validated(_Extras, {"tasks": config.get(TASKS), "createTopics": draft.create_topics}, draft)
    mapping = _mapping(name, draft, registry)
    schemas = _validated(SchemaRegistry, draft.schema_registry, draft) if draft.schema_registry else None
    mongo = None if unreadable else _mongo(draft, registry)
    if unreadable or draft.objections or not (extras and mapping and mongo):
        failed = {place for place, _ in unreadable}
        raise refusal([*unreadable, *(each for each in draft.objections if each[0] not in failed)])
    if draft.url is not None:
        # The label gives it a cursor group of its own.
        mapping = mapping.model_copy(update={"connection": f"connector.{name}"})
    create_topics = registry.create_topics if draft.create_topics is None else extras.create_topics
    warnings = tuple(redact(f"{place}: {message}") for place, message in draft.warnings)
    return Connector(mapping, mongo, create_topics, dict(config), schemas or registry.schema_registry, warnings)


def _filled(config: Config) -> tuple[Config, list[Objection]]:
    properties, objections = {key: text for key, text in config.items() if key not in (NAME, CLASS, TASKS)}, []
    for key, text in properties.items():
        try:
            properties[key] = access.filled(text)
        except ValueError as error:
            objections.append((key, str(error)))
    return properties, objections


def _check_name(name: str, config: Config) -> list[Objection]:
    if config.get(NAME, name) != name:
        return [(NAME, f"The connector is called {quoted(name)}. Make the two names the same.")]
    if name in (".", ".."):
        return [(NAME, "HTTP clients drop this from a path. Choose another name.")]
    if len(name) > _MAX_NAME:
        return [(NAME, f"This is longer than {_MAX_NAME} characters. Shorten it.")]
    return []


def _mapping(name: str, draft: Draft, registry: Registry) -> Mapping | None:
    for key in draft.mapping.keys() & access.FILE_ONLY:
        del draft.mapping[key]
        _object(draft, key, "This cannot be set over HTTP. Put the mapping in the registry file.")
    mapping = _validated(Mapping, draft.mapping | {"name": name}, draft)
    if mapping is None:
        return None
    topic = mapping.topic_for(*mapping.namespace.split(".", 1)) if mapping.namespace else mapping.topic
    if topic in (f"{registry.name}.state", f"{registry.name}.control"):
        _object(draft, "topic", f"{quoted(topic)} is one of the worker's own topics. Choose another.")
    return mapping


def _mongo(draft: Draft, registry: Registry) -> MongoSettings | None:
    connection = draft.mapping.get("connection")
    if draft.url is not None:
        if connection is not None:
            _object(draft, "connection", "A MongoDB URL is given too. Keep one of them.")
        return _own_mongo(draft.url, draft)
    try:
        return registry.mongo(connection)
    except Fault as fault:
        names = [name for name, each in registry.connections.items() if isinstance(each, MongoConnection)]
        if connection is None:
            _object(draft, "url", f"{fault.cause} Give a URL, or name a connection.")
        else:
            _object(draft, "connection", f"{fault.cause} {suggestion(connection, names, 'names')}")
        return None


def _own_mongo(url: str, draft: Draft) -> MongoSettings | None:
    try:
        access.check_url(url)
    except ValueError as error:
        _object(draft, "url", str(error))
        return None
    checked = _validated(MongoConfig, {"url": url}, draft)
    return MongoSettings(url=checked.url.value) if checked else None


def _validated(model: type[_Model], data: dict[str, Any], draft: Draft) -> _Model | None:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        for error in failure.errors():
            key, *inside = error["loc"] or ("namespace",)
            where = f"At {dotted(tuple(inside))}: " if inside else ""
            _object(draft, str(key), f"{where}{error['ctx']['error']}")
        return None


def _object(draft: Draft, key: str, message: str) -> None:
    draft.objections.append((draft.properties.get(key, key), message))
