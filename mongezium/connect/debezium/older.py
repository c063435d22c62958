"""The names that older versions of Debezium gave to its properties, and what each version reads."""

from dataclasses import dataclass, field

from mongezium.connect.plugin import VERSION, Config, Draft
from mongezium.connect.reading import Reader
from mongezium.registry.formats.versions import is_before

Release = tuple[int, int]

URL, HOSTS = "mongodb.connection.string", "mongodb.hosts"
PREFIX, SERVER_NAME = "topic.prefix", "mongodb.name"

# Debezium read both names from 1.3 to 1.9, and preferred the newer.
LISTS = {
    "database.whitelist": "database.include.list",
    "database.blacklist": "database.exclude.list",
    "collection.whitelist": "collection.include.list",
    "collection.blacklist": "collection.exclude.list",
    "field.blacklist": "field.exclude.list",
}
# The first release to read each property that changes what is sent.
SINCE: dict[str, Release] = {
    **dict.fromkeys(LISTS.values(), (1, 3)),
    **dict.fromkeys(("snapshot.include.collection.list", "snapshot.collection.filter.overrides"), (1, 4)),
    "capture.mode": (1, 8),
    "schema.name.adjustment.mode": (1, 9),
    **dict.fromkeys(("topic.naming.strategy", "topic.delimiter", "topic.transaction"), (2, 0)),
    "cursor.pipeline": (2, 2),
    "cursor.pipeline.order": (2, 3),
    **dict.fromkeys(("capture.scope", "capture.target", "filters.match.mode", "cursor.oversize.handling.mode"), (2, 4)),
    "capture.mode.full.update.type": (2, 5),
    "capture.start.op.time": (3, 3),
}
# The first release that no longer reads it.
UNTIL: dict[str, Release] = dict.fromkeys((*LISTS, "transaction.topic", "source.struct.version"), (2, 0))
# Either of a pair is enough in any version, since the connector cannot run without one.
_REQUIRED = {HOSTS: (URL, (2, 0), (2, 4)), SERVER_NAME: (PREFIX, (2, 0), (2, 0))}
NAMES = frozenset((*UNTIL, *_REQUIRED))


@dataclass
class Modern:
    """A config as its version reads it, with each property under its present name."""

    config: Config
    # From the present name to the one that was written.
    spelled: dict[str, str] = field(default_factory=dict)
    # Why each of these is left out.
    ignored: dict[str, str] = field(default_factory=dict)

    def respell(self, draft: Draft) -> None:
        """Blame each property by the name that its author gave it."""
        for found in (draft.findings, draft.warnings):
            found[:] = [(self.spelled.get(name, name), message) for name, message in found]
        draft.properties = {key: self.spelled.get(name, name) for key, name in draft.properties.items()}

    def ignore(self, name: str, cause: str) -> None:
        del self.config[name]
        self.ignored[name] = cause

    def rename(self, old: str, new: str) -> None:
        self.config[new], self.spelled[new] = self.config.pop(old), old


def modernised(reader: Reader) -> Modern:
    modern, version = Modern(dict(reader.config)), reader.version
    for name in filter(reader.text, reader.config) if version else ():
        if name in SINCE and is_before(version, *SINCE[name]):
            modern.ignore(name, f"Debezium {version} ignores this, which came with {dotted(SINCE[name])}.")
        elif name in UNTIL and not is_before(version, *UNTIL[name]):
            newer = f" It is now called `{LISTS[name]}`." if name in LISTS else ""
            modern.ignore(name, f"Debezium {version} ignores this, which went with {dotted(UNTIL[name])}.{newer}")
    for old, new in LISTS.items():
        if modern.config.get(old, "").strip() and modern.config.get(new, "").strip():
            if set(reader.items(old)) == set(reader.items(new)):
                del modern.config[old]
            else:
                modern.ignore(old, f"Debezium reads `{new}` in place of this.")
        elif modern.config.get(old, "").strip():
            modern.rename(old, new)
    for old, (new, came, went) in _REQUIRED.items():
        if reader.text(old) and reader.text(new) and is_before(version, *came):
            del modern.config[new]
            reader.warn(new, f"Debezium {version} reads `{old}` in place of this.")
        elif reader.text(old) and reader.text(new):
            del modern.config[old]
            reader.warn(old, f"Debezium reads `{new}` in place of this, from {dotted(came)} on.")
        elif reader.text(old) and version and not is_before(version, *went):
            cause = f"Debezium {version} would not start with this in place of `{new}`."
            reader.warn(old, f"{cause} It is read all the same. Check `{VERSION}`.")
    if modern.config.get(SERVER_NAME, "").strip():
        modern.rename(SERVER_NAME, PREFIX)
    return modern


def dotted(release: Release) -> str:
    return f"{release[0]}.{release[1]}"
