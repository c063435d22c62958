"""What depends on the connector's version, and what to say when a config names none."""

from collections.abc import Iterator
from typing import Any

from mongezium.connect.plugin import VERSION, Config
from mongezium.connect.reading import Reader
from mongezium.registry.formats.versions import is_before

DOCUMENT_KEY = "change.stream.document.key.as.key"
# The release that first read each property. One that ends in a dot stands for all that start so.
_SINCE = {
    (1, 3): ("output.", "heartbeat.", "copy.existing.namespace.regex", "copy.existing.pipeline"),
    (1, 4): ("topic.mapper", "topic.namespace.map", "topic.suffix"),
    (1, 6): ("mongo.errors.",),
    (1, 7): ("topic.separator",),
    (1, 9): (
        *("startup.mode", "startup.mode.", "change.stream.full.document.before.change"),
        "publish.full.document.only.tombstone.on.delete",
    ),
    (1, 11): (DOCUMENT_KEY,),
    (1, 15): ("change.stream.show.expanded.events",),
}
_CURE = f"Name the old connector's version in `{VERSION}`."


def _since(name: str) -> tuple[int, int]:
    return next(
        (
            release
            for release, names in _SINCE.items()
            if any(name == each or (each.endswith(".") and name.startswith(each)) for each in names)
        ),
        (0, 0),
    )


def without_later_properties(reader: Reader) -> Config:
    """The properties that the named version reads."""
    later = [name for name in reader.config if is_before(reader.version, *_since(name))]
    for name in later:
        release = ".".join(map(str, _since(name)))
        reader.warn_ignored(name, f"Version {reader.version} ignores this property, which came with {release}.")
    return {name: text for name, text in reader.config.items() if name not in later}


def warn_where_versions_disagree(reader: Reader, options: dict[str, Any]) -> None:
    """A config is taken to be no older than its newest property."""
    if not reader.version:
        oldest = max(map(_since, reader.config), default=(0, 0))
        for name, release, cause in _disagreements(options):
            if oldest < release:
                reader.warn(name, f"{cause} {_CURE}")


def _disagreements(options: dict[str, Any]) -> Iterator[tuple[str, tuple[int, int], str]]:
    key_struct, value_struct = (options.get(f"{role}Wrapping", "").startswith("struct") for role in ("key", "value"))
    if not (key_struct or options.get("tokenAsKey")):
        cause = "Records are keyed by their document, as from version 1.11. Earlier ones key them by resume token"
        yield DOCUMENT_KEY, (1, 11), f"{cause}, which gives other keys and partitions."
    if options.get("inferSchema"):
        cause = "An array's unlike documents get one merged schema, as from version 1.9. Earlier ones write strings."
        yield "output.schema.infer.value", (1, 9), cause
    elif value_struct and "valueSchema" not in options:
        cause = "Values have the default schema of versions 1.15 to 2.1. Earlier ones lack `truncatedArrays` and"
        yield "output.format.value", (2, 2), f"{cause} `disambiguatedPaths`, and later ones add `wallTime`."
    for role in ("key", "value"):
        if isinstance(schema := options.get(f"{role}Schema"), str) and '"namespace"' in schema:
            cause = "A struct's name holds its namespace, as from version 1.7. Earlier ones leave that out."
            yield f"output.schema.{role}", (1, 7), cause
