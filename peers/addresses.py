"""Points a config at our own servers. Other people's configs name hosts that must never be reached."""

import re
from dataclasses import dataclass

from peers.case import AVRO, MONGO_KAFKA, Config

USER, PASSWORD = "peer", "peer-password"
# A login that no server has. Other logins become the one that ours has.
WRONG_USER = "nobody"

_PROVIDER = re.compile(r"\$\{[\w.-]+:[^}]*\}")
_ADDRESS = re.compile(r"://(?:[^/@\s]*@)?([^/?\s]*)|((?:[a-zA-Z][\w.-]*|\d+(?:\.\d+){3}):\d{2,5}\b)")
_NAMES_A_PLACE = re.compile(r"(^|[._])(url|uri|hosts?|hostname|servers|endpoint|location|keystore|truststore)$")


class ForeignAddress(ValueError):
    """The config must not run."""


@dataclass(frozen=True)
class Addresses:
    mongo: str
    kafka: str
    registry: str


def pointed(config: Config, at: Addresses) -> Config:
    # Left out, these would mean a server on a well-known port.
    needed = {f"{role}.converter.schema.registry.url": "" for role in ("key", "value") if _is_avro(config, role)}
    if config["connector.class"] == MONGO_KAFKA:
        needed["connection.uri"] = ""
    kept = {name: text for name, text in config.items() if not name.startswith("config.providers")}
    result = {name: _pointed(name, text, at) for name, text in (needed | kept).items()}
    ours = {at.mongo, at.kafka, at.registry}
    for name, text in result.items():
        found = {"".join(each) for each in _ADDRESS.findall(text)}
        if found - ours or _PROVIDER.search(text) or (_NAMES_A_PLACE.search(name) and not found):
            raise ForeignAddress(
                f"{name} may name a server or file that is not ours. Teach peers/addresses.py this key."
            )
    return result


def _is_avro(config: Config, role: str) -> bool:
    return config.get(f"{role}.converter") == AVRO


def _pointed(name: str, text: str, at: Addresses) -> str:
    match name:
        case "connection.uri" | "mongodb.connection.string":
            login = f"{USER}:{PASSWORD}@" if "@" in text else ""
            return f"mongodb://{login}{at.mongo}/?replicaSet=rs0"
        case "mongodb.hosts":
            return f"rs0/{at.mongo}" if "/" in text else at.mongo
        case "mongodb.user":
            return text if text == WRONG_USER else USER
        case "mongodb.password":
            return PASSWORD
        case "mongodb.authsource":
            return "admin"
        case "mongodb.ssl.enabled":
            return "false"
        case _ if name.endswith("bootstrap.servers"):
            return at.kafka
        case _ if name.endswith("schema.registry.url"):
            return f"http://{at.registry}"
    return text
