"""The registry that does what connectors' files do. It holds no secret, and needs none to be written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mongezium.connect import access
from mongezium.connect.convert.combining import Converted, combined
from mongezium.connect.convert.references import with_references
from mongezium.connect.convert.worker_properties import with_producer, with_settings
from mongezium.connect.files.file import read_configs, registry_data
from mongezium.connect.files.strimzi import resources_in, worker_properties
from mongezium.connect.files.written import WrittenConfig
from mongezium.connect.masking import is_sensitive
from mongezium.connect.plugin import VERSION, Config, Draft
from mongezium.connect.translation import Translation, validated
from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.checks import Checks
from mongezium.registry.connections import MongoConfig
from mongezium.registry.loading import is_resource, read_document
from mongezium.registry.problems import Problem, RegistryError, printable, quoted
from mongezium.registry.text.document import Document, read_text
from mongezium.registry.text.properties_text import read_properties


@dataclass(frozen=True)
class Origin:
    """What is known of where the connectors ran."""

    version: str | None = None
    worker_file: Path | None = None


def converted(paths: Sequence[Path], checks: Checks, origin: Origin | None = None) -> tuple[dict[str, Any], list[str]]:
    """The registry, and what its user should know. Raises `RegistryError` with the problems of every file."""
    origin = origin or Origin()
    worker = _read_worker(origin.worker_file) if origin.worker_file else {}
    connectors, notes, problems = list[Converted](), list[str](), list[Problem]()
    for path in paths:
        try:
            configs = read_configs(path, notes)
        except RegistryError as error:
            problems += error.problems
            continue
        for written in configs:
            try:
                connectors.append(_converted(written, path.parent, checks, origin, worker))
            except RegistryError as error:
                problems += error.problems
    if not (connectors or problems):
        problems += (Problem(str(each), None, None, "", "This holds no KafkaConnector.") for each in paths)
    if problems:
        raise RegistryError(problems)
    for each in connectors:
        notes += (printable(f"{each.written.name}: {note}") if connectors[1:] else note for note in each.notes)
    data = combined(connectors, notes)
    if "bootstrap.servers" not in data.get("stream", {}).get("producer", {}):
        notes.append("Set KAFKA_BOOTSTRAP_SERVERS to the brokers of the Kafka Connect worker.")
    return with_references(data, connectors, notes), notes


def _converted(written: WrittenConfig, folder: Path, checks: Checks, origin: Origin, worker: Config) -> Converted:
    notes, own = list[str](), written.config
    if origin.version and own.get(VERSION, origin.version).strip() != origin.version:
        notes.append(f"{VERSION}: --from-version {origin.version} is used in place of {quoted(own[VERSION])}.")
    config = with_producer(with_settings(own | ({VERSION: origin.version} if origin.version else {}), worker), worker)
    with access.trusted(folder):
        translation = Translation(written.name, config, checks, _unfilled(config))
        draft = translation.draft
        data = registry_data(config, draft)
    if draft.url and not access.PLACEHOLDER.search(draft.url):
        validated(MongoConfig, {"url": draft.url}, draft)
    _check_schema_registry(draft, folder)
    if findings := translation.findings():
        inherited = f" It comes from {origin.worker_file}."
        raise written.refusal((name, why + inherited * (name in config and name not in own)) for name, why in findings)
    if written.state != "RUNNING":
        notes.append(f"The connector is {written.state.lower()}, but a registry's mapping starts running.")
    return Converted(replace(written, config=config), folder, data, [*translation.warnings(), *notes])


def _read_worker(path: Path) -> Config:
    """From a worker's `.properties` file, or from Strimzi's `KafkaConnect`."""
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        document = read_document(path)
        resources = resources_in(document, document.data, ()) if is_resource(document.data) else ()
        clusters = [each for _, each in resources if each["kind"] == "KafkaConnect"]
        if len(clusters) != 1:
            raise document.refusal((), "Expected a worker's .properties file, or one KafkaConnect resource.")
        return worker_properties(clusters[0])
    document = Document(str(path))
    try:
        document.text = read_text(path)
    except ValueError as error:
        raise document.refusal((), str(error)) from None
    properties = read_properties(document)
    if "connector.class" in properties or not properties.keys() & {"key.converter", "value.converter"}:
        raise document.refusal((), "These are not a Kafka Connect worker's properties, which name its converters.")
    return properties


def _check_schema_registry(draft: Draft, folder: Path) -> None:
    if settings := draft.schema_registry:
        # What a placeholder stands for is not known yet.
        unknown = {"url": "http://host"} if access.PLACEHOLDER.search(settings["url"]) else {}
        validated(SchemaRegistry, settings | unknown, draft, "schemaRegistry", folder=folder)
    elif "avro" in draft.mapping:
        url = f"{draft.properties.get('encoding') or draft.properties['avro']}.schema.registry.url"
        if url not in draft.refused:
            draft.findings.append((url, "Avro needs a Schema Registry. Add this."))


def _unfilled(config: Config) -> set[str]:
    """The properties that become references. A login that has to be taken apart is read first."""
    return {
        name
        for name, text in config.items()
        if (is_sensitive(name) or name.endswith((".user", "bootstrap.servers")))
        and not name.endswith("user.info")
        and not (name.endswith("jaas.config") and access.PLACEHOLDER.fullmatch(text.strip()))
    }
