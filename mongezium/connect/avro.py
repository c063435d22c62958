"""The properties of Confluent's AvroConverter."""

from typing import Any

from mongezium.connect import access
from mongezium.connect.plugin import Config, Draft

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
}


def read_avro_converter(role: str, properties: Config, draft: Draft) -> None:
    """`role` is "key" or "value", and `properties` are those under `<role>.converter.`."""
    converter = f"{role}.converter"
    # The converter takes its client's properties with or without the prefix.
    given = {name.removeprefix(_PREFIX): value.strip() for name, value in properties.items()}
    spelled = {name.removeprefix(_PREFIX): f"{converter}.{name}" for name in properties}
    registry: dict[str, Any] = {}
    for name, value in given.items():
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
