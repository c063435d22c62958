"""Avro on the real side. Maven Central does not serve Confluent's converter, so `AvroStandIn.java` takes its place."""

import hashlib
import io
import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import fastavro

from mongezium.sandbox.cache import cached
from mongezium.sandbox.light_registry import StandIn
from mongezium.sandbox.maven import java, maven_jars
from mongezium.sandbox.process import run_tool
from peers.case import AVRO, Config
from peers.records import Record

_SOURCE = Path(__file__).with_name("AvroStandIn.java")
_LIBRARY = "io.apicurio:apicurio-registry-utils-converter:2.6.13.Final"


def roles(config: Config) -> list[str]:
    return [role for role in ("key", "value") if config.get(f"{role}.converter") == AVRO]


def substituted(config: Config) -> Config:
    return config | {f"{role}.converter": _SOURCE.stem for role in roles(config)}


def plugin() -> Path:
    return cached(f"avro-stand-in-{hashlib.sha256(_SOURCE.read_bytes() + _LIBRARY.encode()).hexdigest()[:8]}", _build)


def _build(folder: Path) -> None:
    library = maven_jars(_LIBRARY)
    command = [java().with_name("javac"), "-cp", library / "*", "-d", folder, _SOURCE]
    run_tool(f"compile {_SOURCE.name}", [str(each) for each in command], "Correct what the compiler names.")
    with ZipFile(folder / "stand-in.jar", "w") as jar:
        jar.write(folder / f"{_SOURCE.stem}.class", f"{_SOURCE.stem}.class")
        jar.writestr("META-INF/services/org.apache.kafka.connect.storage.Converter", _SOURCE.stem)
    for each in library.glob("*.jar"):
        # Apicurio's own converters and Connect's would be taken for plugins.
        if not each.name.startswith("connect-"):
            (folder / each.name).symlink_to(each)


def decoded(records: list[Record], config: Config, registry: StandIn) -> list[Record]:
    """Avro as JSON text with its schema, so that masks apply and a person can read it.

    Both sides share the registry. A key keeps its schema's id, which is part of what decides its partition.
    """
    used = roles(config)
    return [
        replace(
            each,
            key=_text(each.key, registry, with_id=True) if "key" in used else each.key,
            value=_text(each.value, registry, with_id=False) if "value" in used else each.value,
        )
        for each in records
    ]


def _text(data: bytes | None, registry: StandIn, with_id: bool) -> bytes | None:
    if not data or data[0] != 0:
        return data
    number = int.from_bytes(data[1:5])
    _, reply = registry.answer(["schemas", "ids", str(number)], "")
    assert isinstance(reply, dict)
    schema = json.loads(reply["schema"])
    datum = fastavro.schemaless_reader(io.BytesIO(data[5:]), schema, None)
    shown = {"id": number} if with_id else {}
    return json.dumps(shown | {"datum": datum, "schema": schema}, default=repr, separators=(",", ":")).encode()
