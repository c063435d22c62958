"""What to say of a property that the real connector does not know, and so ignores."""

import difflib
import re
from collections.abc import Collection, Container

from mongezium.connect.plugin import Draft
from mongezium.registry.problems import folded, quoted

# Such warnings start with this, and are listed first.
LOUD = "IGNORED, SO MORE MAY BE SENT THAN YOU EXPECT."

_FIELDS_ARE_SENT = "It hides no field: what it names will be sent as it is."
_RECORDS_ARE_SENT = "It leaves nothing out: whatever it would drop will be sent."
_LISTING = r"(?:include|exclude|white.?list|black.?list|allow.?list|deny.?list|block.?list)"
# Options of logging, and of the history that Debezium keeps for SQL databases.
_HARMLESS = re.compile(r"(?i)schema.changes|schema.comments|include.query|unknown.datatypes|history|\blog\b|^_?comment")
_HIDES_FIELDS = re.compile(
    rf"(?i)(?:field|column|propert).*(?:{_LISTING}|renam)|{_LISTING}.*(?:field|column)"
    r"|mask|redact|column.truncate|projection|encrypt"
)
_SELECTS_RECORDS = re.compile(r"(?i)pipeline|filter|skip.*(?:operation|message)|select.statement|query$|condition")
_SELECTS_COLLECTIONS = re.compile(
    rf"(?i){_LISTING}|(?:^|[._-])(?:databases?|db|dbname|collections?|tables?|namespaces?|capture.(?:target|scope))(?:[._-]?(?:names?|list))?$"
)
_OF_WORKER = re.compile(
    r"(?:(?:config|offset|status)\.storage|rest|listeners|internal\.(?:key|value)|plugin\.discovery|group\.id)\b"
)
_OF_SQL = re.compile(
    r"(?:table|column|slot|publication|schema\.history|database\.(?:history|server|hostname|port|user|password|dbname))\b"
    r"|plugin\.name|include\.schema\.changes|(?:decimal|time)\.(?:handling|precision)\.mode"
)
_OF_MONGO_KAFKA = re.compile(
    r"(?:publish\.full|change\.stream|output\.(?:format|schema|json)|copy\.existing|startup)\b"
)
_LEAST_LIKENESS = 0.92


def consequence(name: str, draft: Draft, of_transform: bool = False) -> str | None:
    """What will be sent in spite of this property, if it looks like an attempt to select or hide something."""
    if _HARMLESS.search(name):
        return None
    if _HIDES_FIELDS.search(name) or (of_transform and re.search(f"(?i){_LISTING}", name)):
        return _FIELDS_ARE_SENT
    if _SELECTS_RECORDS.search(name):
        return _RECORDS_ARE_SENT
    if _SELECTS_COLLECTIONS.search(name) and not of_transform:
        return f"It leaves no collection out: {_captured(draft)} will be sent."
    return None


def consequence_of_unlisted(class_name: str) -> str | None:
    """What will be sent because `transforms` does not list a transform of this class."""
    if re.search("MaskField|ReplaceField|(?i:redact|encrypt)", class_name):
        return _FIELDS_ARE_SENT
    return _RECORDS_ARE_SENT if class_name.endswith("Filter") else None


def hint(name: str, known: Collection[str], given: Container[str]) -> str | None:
    """Whose property it is, or the one that it all but spells."""
    if _OF_WORKER.match(name):
        return "It is a setting of a Kafka Connect worker."
    if _OF_SQL.match(name):
        return "It is a setting of Debezium's connectors for SQL databases."
    if _OF_MONGO_KAFKA.match(name) and "mongodb.connection.string" in known:
        return "It is a setting of MongoDB's own source connector."
    meant = nearest(name, known)
    return f'Did you mean "{meant}"?' if meant and meant not in given else None


def nearest(name: str, known: Collection[str]) -> str | None:
    """The property that it all but spells."""
    spellings = {folded(each): each for each in known}
    word = folded(name[:200])
    near = [each for each in (word, f"{word}list", f"mongodb{word}") if each in spellings]
    near = near or difflib.get_close_matches(word, spellings, n=1, cutoff=_LEAST_LIKENESS)
    # A leading _ or # is how people comment a property out in JSON.
    return spellings[near[0]] if near and not name.startswith(("_", "#", "//")) else None


def _captured(draft: Draft) -> str:
    if namespaces := [draft.mapping["namespace"]] if draft.mapping.get("namespace") else draft.namespaces:
        more = f" and {len(namespaces) - 10} more" if len(namespaces) > 10 else ""
        return f"all of {', '.join(namespaces[:10])}{more}"
    pattern = draft.mapping.get("namespacePattern", ".*")
    if pattern in (".*", "(?i:.*)", "(?i:(?:.*))", r".*\..*"):
        return "every collection of every database"
    if draft.databases:
        return f"every collection of {', '.join(draft.databases)}"
    return f"every collection that matches {quoted(pattern)}"
