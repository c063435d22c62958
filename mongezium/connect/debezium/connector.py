"""The connector class of Debezium's MongoDB connector."""

from mongezium.connect import framework
from mongezium.connect.debezium.changes import read_changes
from mongezium.connect.debezium.connection import read_connection
from mongezium.connect.debezium.disagreements import warn_of_versions
from mongezium.connect.debezium.fields import read_fields
from mongezium.connect.debezium.filters import read_collections
from mongezium.connect.debezium.older import PREFIX, modernised
from mongezium.connect.debezium.output import fit_converters, read_records, read_topic
from mongezium.connect.debezium.properties import DEFINITIONS, read_the_rest
from mongezium.connect.debezium.snapshots import read_start
from mongezium.connect.plugin import COMMON, Config, Draft, Plugin
from mongezium.connect.reading import Reader


def _translate(config: Config) -> Draft:
    draft = Draft(from_debezium=True)
    as_written = Reader(config, draft)
    modern = modernised(as_written)
    # What is said so far is about the names as they are written.
    said, draft.warnings = draft.warnings, []
    reader = Reader(modern.config, draft)
    read_connection(reader)
    captured = read_collections(reader)
    read_fields(reader, captured)
    read_changes(reader)
    read_topic(reader)
    read_start(reader, captured)
    read_records(reader)
    fit_converters(reader, framework.read_framework(modern.config, draft))
    read_the_rest(reader)
    modern.respell(draft)
    draft.warnings = list(dict.fromkeys([*said, *draft.warnings]))
    for name, cause in modern.ignored.items():
        as_written.warn_ignored(name, cause)
    warn_of_versions(as_written)
    return draft


def _partition(config: Config, namespace: str, topic: str) -> dict[str, str]:
    return {"server_id": modernised(Reader(config, Draft(from_debezium=True))).config[PREFIX].strip()}


PLUGIN = Plugin(
    "io.debezium.connector.mongodb.MongoDbConnector",
    lambda: (*COMMON, *DEFINITIONS, *framework.DEFINITIONS),
    _translate,
    _partition,
)
