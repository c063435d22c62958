"""The properties of Confluent's AvroConverter."""

from typing import Any

from mongezium.connect import access
from mongezium.connect.plugin import Config, Draft
from mongezium.connect.reading import Reader

_PREFIX = "schema.registry."
_TOPIC_NAME = "io.confluent.kafka.serializers.subject.TopicNameStrategy"
_SECRETS = {
    "url": "url",
    "bearer.auth.token": "token",
    "bearer.auth.logical.cluster": "logicalCluster",
    "bearer.auth.identity.pool.id": "identityPool",
    "ssl.key.password": "keyPassword",
}
_STORES = {"ssl.truststore": "caFile", "ssl.keystore": "certificateFile"}
# Other values would change the schemas or how they are found.
_CHOICES = {
    "auto.register.schemas": ("true", "false"),
    "basic.auth.credentials.source": ("URL", "USER_INFO"),
    "bearer.auth.credentials.source": ("STATIC_TOKEN",),
    "connect.meta.data": ("true",),
    "key.subject.name.strategy": (_TOPIC_NAME,),
    "value.subject.name.strategy": (_TOPIC_NAME,),
    "use.latest.version": ("false",),
    "use.schema.id": ("-1",),
    "normalize.schemas": ("false",),
    "ssl.endpoint.identification.algorithm": ("https",),
    "ssl.truststore.type": ("PEM",),
    "ssl.keystore.type": ("PEM",),
}
_WITHOUT_EFFECT = {
    *("schemas.enable", "schemas.cache.config", "schemas.cache.size", "max.schemas.per.subject"),
    *("enhanced.avro.schema.support", "scrub.invalid.names", "latest.compatibility.strict"),
    *("specific.avro.reader", "id.compatibility.strict", "latest.cache.size", "latest.cache.ttl.sec", "plugin.version"),
    *("http.connect.timeout.ms", "http.read.timeout.ms", "max.retries", "retries.wait.ms", "retries.max.wait.ms"),
}
_KNOWN = {*_SECRETS, *_CHOICES, *_WITHOUT_EFFECT, "basic.auth.user.info", *(f"{each}.location" for each in _STORES)}
# How the names of the converter's other properties start. It ignores any name beyond these.
_UNSUPPORTED = (
    *("ssl.", "sasl.", "bearer.", "basic.auth.", "proxy.", "request.header.", "rule.", "context.name.", "avro."),
    *("use.latest.", "use.schema.", "schema.format", "schema.reflection", "propagate.schema.", "key.schema.id."),
    *("value.schema.id.", "generalized.sum.", "discard.type.", "allow.optional.", "flatten.singleton."),
    *("ignore.default.", "reference.subject.", "subject.name."),
)


def read_avro_converter(role: str, properties: Config, draft: Draft, converter: str | None = None) -> None:
    """`role` is "key" or "value". `properties` are those under `converter`, by default `<role>.converter`."""
    converter = converter or f"{role}.converter"
    reader = Reader({f"{converter}.{name}": text for name, text in properties.items()}, draft)
    # The converter takes its client's properties with or without the prefix.
    given = {name.removeprefix(_PREFIX): value.strip() for name, value in properties.items()}
    spelled = {name.removeprefix(_PREFIX): f"{converter}.{name}" for name in properties}
    registry: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _KNOWN and not name.startswith(_UNSUPPORTED):
            known = [f"{converter}.{prefix}{each}" for each in _KNOWN for prefix in ("", _PREFIX)]
            reader.warn_unknown([spelled[name]], known)
            continue
        try:
            registry |= _settings(name, value, given)
        except ValueError as error:
            draft.findings.append((spelled[name], str(error)))

    url = f"{converter}.{_PREFIX}url"
    if registry and "url" not in registry:
        draft.findings.append((url, "This is required beside the Schema Registry's other properties. Add it."))
    elif registry and draft.schema_registry not in (None, registry):
        draft.findings.append((url, "Keys and values share one Schema Registry. Give both the same properties."))
    elif registry:
        draft.schema_registry = registry
        draft.properties["schemaRegistry"] = url

    options = draft.mapping.setdefault("avro", {})
    register = given.get("auto.register.schemas", "true").lower() != "false"
    if options.setdefault("autoRegister", register) != register:
        cure = "Give the key's and the value's converter the same setting."
        draft.findings.append((f"{converter}.auto.register.schemas", f"Both schemas are registered, or none. {cure}"))
    if role == "key":
        options["key"] = True
        draft.properties["avro"] = converter
    else:
        draft.mapping["encoding"] = "avro"
        draft.properties["encoding"] = converter


def _settings(name: str, value: str, given: Config) -> dict[str, str]:
    store = name.removesuffix(".location")
    if name in _SECRETS:
        return {_SECRETS[name]: value} if value else {}
    if name == "basic.auth.user.info":
        username, colon, password = value.partition(":")
        if not colon:
            raise ValueError("Expected user:password.")
        return {"username": username, "password": password}
    if store in _STORES:
        if f"{store}.type" not in given:
            raise ValueError(f"Java's key stores cannot be read. Export it as PEM, and set {_PREFIX}{store}.type=PEM.")
        access.require_file(value)
        return {_STORES[store]: value}
    if name in _CHOICES:
        if value.lower() not in map(str.lower, _CHOICES[name]):
            raise ValueError(f"This value is not supported. Use {' or '.join(_CHOICES[name])}.")
    elif name not in _WITHOUT_EFFECT:
        raise ValueError("This property of AvroConverter is not supported. Remove it.")
    return {}
