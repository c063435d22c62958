"""Where a config names the version of the connector that it was written for."""

import re

from mongezium.connect.plugin import VERSION, Config

_NUMBER = r"([0-9]{1,4}\.[0-9]{1,4}(?:\.[0-9]{1,4})?(?:\.Final)?)"
# The names of each connector's archives, folders and images.
_DEBEZIUM = re.compile(rf"(?:debezium-connector-mongodb|debezium/connect)[-:/]v?{_NUMBER}")
_MONGO_KAFKA = re.compile(rf"(?:mongo-kafka-connect|kafka-connect-mongodb|mongo-kafka)[-:/]r?{_NUMBER}")


def named_version(config: Config, debezium: bool) -> tuple[str, str] | None:
    """The property, and what it says. Debezium's transforms come in the connector's own plugin."""
    names = [VERSION]
    if debezium:
        listed = (f"transforms.{each.strip()}." for each in config.get("transforms", "").split(","))
        ours = "io.debezium.connector.mongodb."
        names += [f"{each}plugin.version" for each in listed if config.get(f"{each}type", "").strip().startswith(ours)]
    for name in names:
        if text := config.get(name, "").strip():
            # Kafka Connect reads a Maven range, in which [2.5.4.Final] is exactly that version.
            return name, text[1:-1].strip() if re.fullmatch(r"\[[^,]*\]", text) else text
    return None


def version_in(text: str, debezium: bool) -> str | None:
    """From the name of an archive, a folder or an image. None unless they all agree."""
    found = {each.removesuffix(".Final") for each in (_DEBEZIUM if debezium else _MONGO_KAFKA).findall(text)}
    return found.pop() if len(found) == 1 else None


def is_debezium(config: Config) -> bool:
    return config.get("connector.class", "").strip().rpartition(".")[2] in ("MongoDbConnector", "MongoDb")
