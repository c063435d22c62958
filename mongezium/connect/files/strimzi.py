"""Strimzi's `KafkaConnector` resources, among whatever else their file holds."""

from collections.abc import Iterator
from typing import Any

from mongezium.connect.convert.worker_properties import with_settings
from mongezium.connect.files.written import State, WrittenConfig
from mongezium.connect.plugin import CLASS, NAME, TASKS, VERSION, Config
from mongezium.registry.problems import Place, printable, quoted, suggestion
from mongezium.registry.text.document import Document
from mongezium.registry.values import scalar_text

_PROPERTIES = {"class": CLASS, "tasksMax": TASKS, "version": VERSION}
_SPEC = (*_PROPERTIES, "config", "state", "pause", "autoRestart", "listOffsets", "alterOffsets")
_STATES: dict[str, State] = {"running": "RUNNING", "paused": "PAUSED", "stopped": "STOPPED"}
_JSON = "org.apache.kafka.connect.json.JsonConverter"

Resource = dict[str, Any]


def read_connectors(document: Document, notes: list[str]) -> list[WrittenConfig]:
    resources = list(resources_in(document, document.data, ()))
    clusters = {_name(each): each for _, each in resources if each["kind"] == "KafkaConnect"}
    connectors, used = [], []
    for place, resource in resources:
        if resource["kind"] == "KafkaConnector":
            connectors.append(written := _connector(document, place, resource, notes))
            if cluster := clusters.get(_text(_at(resource, "metadata", "labels", "strimzi.io/cluster"))):
                written.config = with_settings(written.config, worker_properties(cluster))
                used.append(cluster)
    for _, each in resources:
        subject = f"{document.source}: The {each['kind']} {quoted(_name(each))}"
        if any(each is cluster for cluster in used):
            notes.append(printable(f"{subject} is read only for its converters, config providers and plugin version."))
        elif each["kind"] != "KafkaConnector":
            notes.append(printable(f"{subject} is no KafkaConnector, and is passed over."))
    return connectors


def resources_in(document: Document, data: object, place: Place) -> Iterator[tuple[Place, Resource]]:
    if not isinstance(data, dict) or not isinstance(data.get("kind"), str):
        if data is not None:
            document.report(place, "This is no Kubernetes resource. Give it a `kind`, or a file of its own.")
    elif data["kind"].endswith("List") and isinstance(data.get("items"), list):
        for index, item in enumerate(data["items"]):
            yield from resources_in(document, item, (*place, "items", index))
    else:
        yield place, data


def worker_properties(cluster: Resource) -> Config:
    """Those of a `KafkaConnect`. Where it names the connector's plugin, `plugin.path` stands for that."""
    config = _at(cluster, "spec", "config")
    given = {str(key): _text(value) for key, value in config.items()} if isinstance(config, dict) else {}
    plugins = " ".join(_artifacts([_at(cluster, "spec", key) for key in ("image", "build", "plugins")]))
    return {"key.converter": _JSON, "value.converter": _JSON} | given | {"plugin.path": plugins}


def _connector(document: Document, place: Place, resource: Resource, notes: list[str]) -> WrittenConfig:
    within, spec = (*place, "spec"), resource.get("spec")
    written = WrittenConfig(document, (*within, "config"), {NAME: (*place, "metadata", "name")})
    if not isinstance(spec, dict) or not isinstance(spec.get("config") or {}, dict):
        message = "A KafkaConnector needs a `spec` with a `class`, and its properties as an object in `config`."
        raise document.refusal(("spec",), message, document.offsets.get(within, document.offsets.get(place)))
    written.take(spec.get("config") or {})
    # Strimzi, too, puts these in the place of properties of the same meaning.
    for key, name in _PROPERTIES.items():
        if text := _text(spec.get(key)):
            written.config[name], written.places[name] = text, (*within, key)
    if not _name(resource):
        document.report(("metadata", "name"), "This is the connector's name. Add it.", document.offsets.get(place))
    written.config[NAME] = _name(resource)
    for key in spec:
        subject = f"{document.source}: spec.{key} of {quoted(written.name)}"
        if key not in _SPEC:
            notes.append(printable(f"{subject} is ignored, as by Strimzi. A property belongs under spec.config."))
        elif key.endswith("Offsets"):
            notes.append(printable(f"{subject} has no effect here. Use the offsets API."))
    state = _text(spec.get("state")).lower() or ("paused" if _text(spec.get("pause")).lower() == "true" else "running")
    if state not in _STATES:
        message = f"{quoted(state)} is no state. {suggestion(state, _STATES, 'states')}"
        document.report(("spec", "state"), message, document.offsets.get((*within, "state")))
    written.state = _STATES.get(state, "RUNNING")
    return written


def _artifacts(data: object) -> Iterator[str]:
    """The URLs, images and Maven coordinates under `data`."""
    if isinstance(data, dict):
        yield f"{data.get('artifact')}:{data.get('version')}"
        data = [value for key, value in data.items() if key != "output"]
    if isinstance(data, list):
        for each in data:
            yield from _artifacts(each)
    elif isinstance(data, str):
        yield data


def _at(data: object, *keys: str) -> object:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _name(resource: Resource) -> str:
    return _text(_at(resource, "metadata", "name"))


def _text(value: object) -> str:
    return text if isinstance(text := scalar_text(value), str) else ""
