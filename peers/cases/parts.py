"""Pieces that our own configs are put together from."""

from peers.case import AVRO, DEBEZIUM, JSON, MONGO_KAFKA, STOCK, STRING, Config

DEBEZIUM_BASE = {
    "connector.class": DEBEZIUM,
    "mongodb.connection.string": "mongodb://",
    "topic.prefix": "dbz",
    "collection.include.list": "shop.orders",
}
MONGO_KAFKA_BASE = {
    "connector.class": MONGO_KAFKA,
    "database": "shop",
    "collection": "orders",
    "poll.await.time.ms": "1000",
}
_CONVERTERS = {"json": JSON, "schemas": JSON, "string": STRING, "avro": AVRO}


def converters(key: str, value: str) -> Config:
    """Each is json, schemas (JSON with its schema), string or avro."""
    config = {}
    for role, kind in (("key", key), ("value", value)):
        config[f"{role}.converter"] = _CONVERTERS[kind]
        if _CONVERTERS[kind] == JSON:
            config[f"{role}.converter.schemas.enable"] = str(kind == "schemas").lower()
    return config


def step(kind: str, options: Config | None = None, **more: str) -> Config:
    """A transform. One of Kafka's own goes by its short name, and so does its `predicate`."""
    return {"type": kind if "." in kind else STOCK + kind} | (options or {}) | more


def when(kind: str, negate: bool = False, **options: str) -> Config:
    """The options that give a step its predicate."""
    config = {f"predicate.{name}": text for name, text in ({"type": f"{STOCK}predicates.{kind}"} | options).items()}
    return config | ({"negate": "true"} if negate else {})


def chain(*steps: Config) -> Config:
    config = {"transforms": ",".join(f"t{number}" for number in range(len(steps)))}
    predicates = []
    for number, options in enumerate(steps):
        for name, text in options.items():
            if name.startswith("predicate."):
                config[f"predicates.p{number}.{name.removeprefix('predicate.')}"] = text
            else:
                config[f"transforms.t{number}.{name}"] = text
        if "predicate.type" in options:
            predicates.append(config.setdefault(f"transforms.t{number}.predicate", f"p{number}"))
    return config | ({"predicates": ",".join(predicates)} if predicates else {})
