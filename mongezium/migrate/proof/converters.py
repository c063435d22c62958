"""Which converters may have written some records. A worker's defaults are in no connector's config."""

import json
import re
from collections import Counter
from collections.abc import Iterable

from mongezium.connect import Config
from mongezium.migrate.changes import Changes
from mongezium.migrate.proof.contents import content_of
from mongezium.registry.formats.converters import Role

_JSON = "org.apache.kafka.connect.json.JsonConverter"
_STRING = "org.apache.kafka.connect.storage.StringConverter"
_BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
_AVRO = "io.confluent.connect.avro.AvroConverter"
# Each with its `schemas.enable`, the likeliest first.
_Converters = tuple[tuple[str, str | None], ...]
_TEXT: _Converters = ((_STRING, None), (_BYTES, None))
_QUOTED = re.compile(rb'"(?:[^"\\]|\\.)*+"')


def is_named(config: Config, role: Role) -> bool:
    return bool(config.get(f"{role}.converter", "").strip())


def guesses(config: Config, role: Role, written: Iterable[bytes | None]) -> list[Changes]:
    """The likeliest first. None if the config names its converter, or nothing was written."""
    votes = Counter(_writers_of(each) for each in written if each is not None)
    if is_named(config, role) or not votes:
        return []
    fitting = [each for each in max(votes, key=lambda each: votes[each]) if all(each in other for other in votes)]
    return [_changes(config, role, *each) for each in fitting or votes.most_common(1)[0][0]]


def _writers_of(written: bytes) -> _Converters:
    match content_of(written).framing:
        case "Avro":
            return (_AVRO, None), (_BYTES, None)
        case "JSON with a schema":
            return ((_JSON, "true"),)
        case "bytes":
            return ((_BYTES, None),)
        # JsonConverter puts no space between tokens, and MongoDB's driver does.
        case "JSON" if not re.search(rb"\s", _QUOTED.sub(b"", written)):
            is_number = isinstance(json.loads(written), int | float)
            return (*_TEXT, (_JSON, "false")) if is_number else ((_JSON, "false"), *_TEXT)
    return _TEXT


def _changes(config: Config, role: Role, converter: str, schemas: str | None) -> Changes:
    name = f"{role}.converter"
    # Kafka Connect has ignored these, since the converter was not named beside them. Avro still needs its registry.
    ignored: Changes = {each: None for each in config if each.startswith(f"{name}.") and converter != _AVRO}
    return ignored | {name: converter} | ({f"{name}.schemas.enable": schemas} if schemas else {})
