"""The registry that does what a connector's file does. It holds no secret, and needs none to be written."""

import re
from pathlib import Path
from typing import Any

from mongezium.connect import access
from mongezium.connect.debezium.older import URL
from mongezium.connect.file import read_configs, registry_data
from mongezium.connect.masking import is_sensitive, masked
from mongezium.connect.plugin import NAME, Config, Draft
from mongezium.connect.translation import Translation, validated
from mongezium.errors.redaction import HIDDEN, redact
from mongezium.registry.avro import SchemaRegistry
from mongezium.registry.checks import Checks
from mongezium.registry.connections import MongoConfig
from mongezium.registry.problems import printable


def converted(path: Path, checks: Checks) -> tuple[dict[str, Any], list[str]]:
    """The registry, and what its user should know. Raises `RegistryError`."""
    written = read_configs(path)[0]
    config, document = written.config, written.document
    with access.trusted(path.parent):
        translation = Translation(config[NAME], config, checks, _unfilled(config))
        draft = translation.draft
        data = registry_data(config, draft)
    if draft.url and not access.PLACEHOLDER.search(draft.url):
        validated(MongoConfig, {"url": draft.url}, draft)
    _check_schema_registry(draft, path.parent)
    if translation.findings():
        raise written.refusal(translation.findings())
    notes = list(translation.warnings())
    if "stream" not in data or "bootstrap.servers" not in data["stream"]["producer"]:
        notes.append("Set KAFKA_BOOTSTRAP_SERVERS to the brokers of the Kafka Connect worker.")
    if advice := _additions(config.get(URL, "").strip().rstrip("?&"), draft.url or ""):
        notes.append(advice)
        data["persistence"]["url"] = "${env:MONGODB_URI}"
    for variable, settings in (
        ("MONGODB", data.get("persistence", {})),
        ("KAFKA", data.get("stream", {}).get("producer", {})),
        ("SCHEMA_REGISTRY", data.get("schemaRegistry", {})),
    ):
        for key, text in settings.items():
            try:
                settings[key] = _reference(variable, key, text, path.parent, notes)
            except ValueError as error:
                raise document.refusal((), str(error)) from None
    return data, notes


def _check_schema_registry(draft: Draft, folder: Path) -> None:
    if settings := draft.schema_registry:
        # What a placeholder stands for is not known yet.
        unknown = {"url": "http://host"} if access.PLACEHOLDER.search(settings["url"]) else {}
        validated(SchemaRegistry, settings | unknown, draft, "schemaRegistry", folder=folder)
    elif draft.mapping.get("encoding") == "avro":
        draft.findings.append(("value.converter.schema.registry.url", "Avro needs a Schema Registry. Add this."))


def _additions(given: str, url: str) -> str | None:
    """What other properties add to a URL that is a placeholder, and so cannot be shown with them in place."""
    if not access.PLACEHOLDER.match(given) or url == given:
        return None
    login, _, options = url.rpartition(given)
    added = ["`mongodb.user` and `mongodb.password`, percent-encoded, as user:password@ before the hosts"] * bool(login)
    added += [f"the options {options.lstrip('/?&')}"] * bool(options)
    return f"Set MONGODB_URI to the URL of `{URL}`, with {', and '.join(added)}."


def _unfilled(config: Config) -> set[str]:
    """The properties that become references. A login that has to be taken apart is read first."""
    return {
        name
        for name, text in config.items()
        if (is_sensitive(name) or name.endswith((".user", "bootstrap.servers")))
        and not name.endswith("user.info")
        and not (name.endswith("jaas.config") and access.PLACEHOLDER.fullmatch(text.strip()))
    }


def _reference(family: str, key: str, text: str, folder: Path, notes: list[str]) -> object:
    if whole := access.PLACEHOLDER.fullmatch(text):
        reference = access.reference(whole[1], whole[2])
        if reference.path and reference.key:
            cure = "Check that it has no Java escapes, and no quotes around it."
            notes.append(printable(f"A registry reads {reference.key} in {reference.path} as a KEY=value line. {cure}"))
        written = reference.model_dump(exclude_defaults=True)
        return written | {"path": str((folder / reference.path).absolute())} if reference.path else written
    shown = masked({f".{key}": text})[f".{key}"]
    if shown == text and not access.PLACEHOLDER.search(text):
        return text
    words = re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", key).upper()
    variable = "MONGODB_URI" if family == "MONGODB" else f"{family}_{words}"
    shown = redact(access.PLACEHOLDER.sub(lambda match: f"<{match[2].rpartition(':')[2]}>", shown))
    notes.append(printable(f"Set {variable} to {'the secret for ' + key if shown == HIDDEN else shown}"))
    return {"type": "env", "key": variable}
