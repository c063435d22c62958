"""Where the versions of Debezium that could run a config would write different records for it."""

from collections.abc import Iterator

from mongezium.connect.debezium.older import HOSTS, LISTS, PREFIX, SERVER_NAME, SINCE, URL, Release, dotted
from mongezium.connect.debezium.output import ADJUSTMENT, names_could_change, writes_names
from mongezium.connect.plugin import VERSION, PropertyFinding
from mongezium.connect.reading import Reader
from mongezium.registry.formats.versions import is_before
from mongezium.registry.problems import quoted

_CURE = f"Name the version that ran this config in `{VERSION}`, or with `convert --from-version`."
_MODE = "mongodb.connection.mode"
_OLD_KEYS = "the key of a change in a sharded collection, and so its partition, came from the whole shard key"
_OLD_OFFSETS = "offsets were kept for each replica set"


def warn_of_versions(reader: Reader) -> None:
    """`reader` has the properties as they were written, and the finished mapping."""
    if not reader.version:
        for name, difference in _differences(reader):
            reader.warn(name, f"{difference} {_CURE}")
    elif is_before(reader.version, 1, 8):
        cause = f"Debezium {reader.version} read the oplog, and described an update by a `patch`."
        reader.warn(VERSION, f"{cause} Here an update has its whole document in `after`, as from 1.8 on.")


def _differences(reader: Reader) -> Iterator[PropertyFinding]:
    sign, before = _too_new(reader)
    if before:
        envelope = "had `patch` and `filter`" if before <= (2, 2) else "had `source.rs`"
        found = f"Only Debezium before {dotted(before)} runs a config with this, yet the newest version is followed."
        yield sign, f"{found} Back then {_OLD_KEYS}, {_OLD_OFFSETS}, and the envelope {envelope}."
        for name in filter(reader.text, SINCE):
            if SINCE[name] >= before:
                yield name, f"This is applied, though Debezium ignored it before {dotted(SINCE[name])}."
    elif reader.text(_MODE).lower() == "sharded" or reader.text("mongodb.connection.string.shard.params"):
        found = "Only Debezium 2.2 to 2.5 read this, yet the newest version is followed."
        name = _MODE if reader.text(_MODE) else "mongodb.connection.string.shard.params"
        yield name, f"{found} Before 2.5 {_OLD_KEYS}, and before 2.6 {_OLD_OFFSETS}."
    for old, new in LISTS.items():
        if reader.text(old) and not reader.text(new) and before != (2, 0):
            found = f"This is applied as `{new}`, as Debezium did before 2.0."
            yield old, f"{found} Later versions ignore it, and send what it leaves out."
    if reader.text(SERVER_NAME) and (reader.text(HOSTS) or not reader.text(PREFIX)):
        yield from _from_the_first_major_version(reader)


def _from_the_first_major_version(reader: Reader) -> Iterator[PropertyFinding]:
    old, new = reader.text(SERVER_NAME), reader.text(PREFIX)
    if new and new != old:
        yield SERVER_NAME, f"Topics start with {quoted(new)}. Before Debezium 2.0 they started with {quoted(old)}."
    if not reader.text(ADJUSTMENT) and writes_names(reader.draft) and names_could_change(reader.draft, "avro"):
        found = "Schemas keep the collections' names. Before 2.0 Debezium made them fit for Avro by default,"
        yield ADJUSTMENT, f"{found} which changes the bytes and partition of a key that holds its schema."


def _too_new(reader: Reader) -> tuple[str, Release | None]:
    """The first release that would refuse the config, and the property that shows it."""
    if reader.text(SERVER_NAME) and not reader.text(PREFIX):
        return SERVER_NAME, (2, 0)
    return HOSTS, (2, 4) if reader.text(HOSTS) and not reader.text(URL) else None
