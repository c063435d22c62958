"""Debezium's connection properties, as one MongoDB URL."""

import re
from urllib.parse import quote

from mongezium.connect.access import PLACEHOLDER, url_options
from mongezium.connect.debezium.older import HOSTS, URL
from mongezium.connect.reading import NO_EFFECT, Reader
from mongezium.registry.formats.versions import is_before

DISCOVERY = "mongodb.members.auto.discover"
TIMEOUTS = {
    "mongodb.connect.timeout.ms": "connectTimeoutMS",
    "mongodb.socket.timeout.ms": "socketTimeoutMS",
    "mongodb.server.selection.timeout.ms": "serverSelectionTimeoutMS",
    "mongodb.heartbeat.frequency.ms": "heartbeatFrequencyMS",
}
# The URL option that takes the store's place, and the arguments that write its file.
STORES = {
    "mongodb.ssl.keystore": ("tlsCertificateKeyFile", "-nodes -out client.pem"),
    "mongodb.ssl.truststore": ("tlsCAFile", "-nokeys -out ca.pem"),
}
_LOGIN = re.compile(r"[^:/]*://(?:\$\{[^}]*\}|[^/?@])++@")
_HOSTS = re.compile(r"(?:(?:[^=/;]+=)?(?P<set>[^=/;:]+)/)?(?P<hosts>[^/;@?]+)")


def read_connection(reader: Reader) -> None:
    origin = HOSTS if reader.text(HOSTS) else URL
    url, options = _from_hosts(reader) if origin == HOSTS else reader.required(URL), dict[str, object]()
    reader.draft.properties["url"] = origin
    if origin == URL and reader.text(DISCOVERY):
        reader.warn(DISCOVERY, NO_EFFECT)
    user, password = reader.text("mongodb.user"), reader.config.get("mongodb.password", "")
    if (user or password) and _LOGIN.match(url):
        name = "mongodb.user" if user else "mongodb.password"
        reader.warn(name, f"As in Debezium, the login in `{URL}` is used in place of this one.")
    elif user or password:
        url = _with_login(url, reader.required("mongodb.user"), password)
        options["authSource"] = quote(reader.text("mongodb.authsource", "admin"), safe="")
    written = {name for name, _ in url_options(url)}
    if reader.flag("mongodb.ssl.enabled") and not written & {"tls", "ssl"}:
        options["tls"] = "true"
    secured = "tls" in options or written & {"tls", "ssl"} or url.startswith("mongodb+srv:")
    if reader.flag("mongodb.ssl.invalid.hostname.allowed") and secured:
        options["tlsAllowInvalidHostnames"] = "true"
    options |= {option: value for name, option in TIMEOUTS.items() if (value := reader.number(name))}
    for name, (option, arguments) in STORES.items():
        if reader.text(name):
            reader.refuse(name, _conversion(reader.text(f"{name}.type"), option, arguments))
    if added := "&".join(f"{name}={value}" for name, value in options.items() if name.lower() not in written):
        url = url.rstrip("?&")
        url += ("&" if "?" in url else "?" if "/" in url.split("://")[-1] else "/?") + added
    reader.draft.url = url


def _from_hosts(reader: Reader) -> str:
    """From `rs0/host:27017,host:27018`, in which the replica set's name may be left out."""
    if not (match := _HOSTS.fullmatch("".join(reader.text(HOSTS).split()).rstrip(";,"))):
        cause = "Expected the hosts of one replica set, as rs0/host:27017,host:27018."
        reader.refuse(HOSTS, f"{cause} Give a URL in `{URL}` instead, which for a sharded cluster names its mongos.")
        return ""
    hosts, options = match["hosts"], [f"replicaSet={quote(match['set'], safe='')}"] if match["set"] else []
    if not reader.flag(DISCOVERY, default=True):
        if "," not in hosts and (not reader.version or is_before(reader.version, 2, 2)):
            # People set this where the members' own names cannot be reached.
            options.append("directConnection=true")
        else:
            reader.warn(DISCOVERY, NO_EFFECT)
    return f"mongodb://{hosts}/?{'&'.join(options)}".removesuffix("?")


def _with_login(url: str, user: str, password: str) -> str:
    login = ":".join(_encoded(each) for each in (user, password) if each)
    return re.sub(r"^([^:/]*://)?@?", lambda match: f"{match[1] or ''}{login}@", url, count=1)


def _encoded(text: str) -> str:
    """`mongezium convert` leaves placeholders in."""
    return text if PLACEHOLDER.fullmatch(text) else quote(text, safe="")


def _conversion(kind: str, option: str, arguments: str) -> str:
    commands = f"`openssl pkcs12 -in STORE {arguments}`"
    if kind.upper() == "JKS":
        first = "`keytool -importkeystore -srckeystore STORE -destkeystore store.p12 -deststoretype PKCS12`"
        commands = f"{first}, then `openssl pkcs12 -in store.p12 {arguments}`"
    return f"Java key stores cannot be read. Run {commands}, and name that file as `{option}` in `{URL}` instead."
