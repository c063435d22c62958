"""One config to compare, and the names that configs are written with."""

from dataclasses import dataclass, field

from mongezium.sandbox.connect import DEBEZIUM_VERSION, MONGODB_CONNECTOR_VERSION

Config = dict[str, str]

DEBEZIUM = "io.debezium.connector.mongodb.MongoDbConnector"
MONGO_KAFKA = "com.mongodb.kafka.connect.MongoSourceConnector"
NEWEST = {DEBEZIUM: DEBEZIUM_VERSION, MONGO_KAFKA: MONGODB_CONNECTOR_VERSION}

STOCK = "org.apache.kafka.connect.transforms."
UNWRAP = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
OUTBOX = "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter"
NEW_RECORD_STATE = "io.debezium.transforms.ExtractNewRecordState"
TABLE_ROUTER = "io.debezium.transforms.ByLogicalTableRouter"

JSON = "org.apache.kafka.connect.json.JsonConverter"
STRING = "org.apache.kafka.connect.storage.StringConverter"
AVRO = "io.confluent.connect.avro.AvroConverter"

# In a config, this stands for the second in which its collections are made.
START = "<start>"


@dataclass(frozen=True)
class Case:
    name: str
    config: Config
    # Of the real connector.
    version: str
    # Whether Mongezium is told that version.
    named: bool = True
    # Documents to insert after the usual ones.
    extra: tuple[dict[str, object], ...] = ()
    # Why the real connector writes nothing, if that is known. Such a case never counts as a match.
    barren: str | None = None
    # Properties that Mongezium alone gets, to show that the comparison notices.
    planted: Config = field(default_factory=dict)
    # Other sample files of the same shape.
    twins: tuple[str, ...] = ()

    @property
    def connector(self) -> str:
        return self.config["connector.class"]

    @property
    def family(self) -> str:
        return self.name.partition("-")[0]

    @property
    def streams(self) -> bool:
        return self.config.get("snapshot.mode") != "initial_only"


def transforms_of(config: Config) -> list[Config]:
    """The options of each transform that is in use, with its `type`."""
    prefixes = [f"transforms.{alias.strip()}." for alias in config.get("transforms", "").split(",") if alias.strip()]
    return [
        {name.removeprefix(prefix): text for name, text in config.items() if name.startswith(prefix)}
        for prefix in prefixes
    ]


def items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]
