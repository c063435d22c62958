"""Puts a reference in the place of each secret of a converted registry, and says what to set."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mongezium.connect import access, kubernetes
from mongezium.connect.convert.combining import Converted
from mongezium.connect.debezium.older import URL
from mongezium.connect.masking import masked
from mongezium.errors.redaction import HIDDEN, redact
from mongezium.registry.problems import printable


def with_references(data: dict[str, Any], connectors: Sequence[Converted], notes: list[str]) -> dict[str, Any]:
    """Raises `RegistryError` for a placeholder that no reference can stand for."""

    def refer(settings: dict[str, Any], key: str, variable: str, owner: Converted) -> None:
        try:
            settings[key] = _reference(variable, key, settings[key], owner.folder, notes)
        except ValueError as error:
            raise owner.written.document.refusal((), str(error)) from None

    mongo = {"MONGODB_URI": data["persistence"]} if "persistence" in data else {}
    for name, connection in data.get("connections", {}).items():
        variable = f"MONGODB_URI_{_words(name)}"
        mongo[f"{variable}_{len(mongo) + 1}" if variable in mongo else variable] = connection["config"]
    owners = {each.url: each for each in reversed(connectors)}
    for variable, settings in mongo.items():
        owner = owners[settings["url"]]
        if advice := _additions(owner.written.config.get(URL, "").strip().rstrip("?&"), settings["url"]):
            notes.append(f"Set {variable} to {advice}")
            settings["url"] = {"type": "env", "key": variable}
        else:
            refer(settings, "url", variable, owner)
    for family, path in (("KAFKA", ("stream", "producer")), ("SCHEMA_REGISTRY", ("schemaRegistry",))):
        for key in (settings := _at(data, path)):
            owner = next(each for each in connectors if key in _at(each.data, path))
            refer(settings, key, f"{family}_{_words(key)}", owner)
    return data


def _at(data: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    for key in path:
        data = data.get(key, {})
    return data


def _words(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]|(?<=[a-z])(?=[A-Z])", "_", name).upper()


def _additions(given: str, url: str) -> str | None:
    """What other properties add to a URL that is a placeholder, and so cannot be shown with them in place."""
    if not access.PLACEHOLDER.match(given) or url == given:
        return None
    login, _, options = url.rpartition(given)
    added = ["`mongodb.user` and `mongodb.password`, percent-encoded, as user:password@ before the hosts"] * bool(login)
    added += [f"the options {options.lstrip('/?&')}"] * bool(options)
    own_login = " If that URL has a login, keep it and its authSource instead." * bool(login)
    return f"the URL of `{URL}`, with {', and '.join(added)}.{own_login}"


def _reference(variable: str, key: str, text: str, folder: Path, notes: list[str]) -> object:
    if whole := access.PLACEHOLDER.fullmatch(text):
        reference = access.reference(whole[1], whole[2])
        if reference.path and reference.key:
            cure = "Check that it has no Java escapes, and no quotes around it."
            notes.append(printable(f"A registry reads {reference.key} in {reference.path} as a KEY=value line. {cure}"))
        elif whole[1] in kubernetes.PROVIDERS and not reference.path:
            notes.append(f"Set {reference.key} from the {kubernetes.PROVIDERS[whole[1]]} {whole[2]}")
        written = reference.model_dump(exclude_defaults=True)
        return written | {"path": str((folder / reference.path).absolute())} if reference.path else written
    shown = masked({f".{key}": text})[f".{key}"]
    if shown == text and not access.PLACEHOLDER.search(text):
        return text
    shown = redact(access.PLACEHOLDER.sub(lambda match: f"<{match[2].rpartition(':')[2]}>", shown))
    notes.append(printable(f"Set {variable} to {'the secret for ' + key if shown == HIDDEN else shown}"))
    return {"type": "env", "key": variable}
