"""The names that the DefaultTopicMapper of MongoDB's source connector gives topics."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from mongezium.registry import expressions, names
from mongezium.registry.problems import quoted
from mongezium.registry.values import Scalar, Settings

VARIABLE = re.compile(r"\{(db|coll|sep|sep_coll|coll_sep|sep_coll_sep)\}")


def checked_template(topic: str) -> str:
    if "{" in (rest := VARIABLE.sub("", topic)):
        cure = "Use db, coll, sep, sep_coll, coll_sep, sep_coll_sep, each in braces."
        raise ValueError(f"{quoted(topic)} has an unknown variable. {cure}")
    names.checked_name(rest)
    return topic


def _checked_pairs(pairs: dict[str, str]) -> dict[str, str]:
    for key, topic in pairs.items():
        if key.startswith("/"):
            names.checked_pattern(key[1:])
            checked_template(topic)
        else:
            names.checked_name(topic)
    return pairs


_Part = Annotated[Scalar, AfterValidator(names.checked_name)]


class TopicMapper(Settings):
    """Names each record's topic after its event's `ns`, as `eventPipeline` leaves it."""

    prefix: _Part = ""
    suffix: _Part = ""
    separator: _Part = "."
    namespaces: Annotated[dict[str, Scalar], AfterValidator(_checked_pairs)] = Field(default_factory=dict)
    """Topics by `db.collection`, by database, by a regular expression after a slash, and for `*`."""

    def topic(self, db: str, collection: str) -> str:
        """`collection` may be empty. Raises `expressions.TooSlow`."""
        parts = (self.prefix, self._mapped(db, collection), self.suffix)
        return names.legal_in_topic(self.separator.join(filter(None, parts)))

    def _mapped(self, db: str, collection: str) -> str:
        namespace, pairs = f"{db}.{collection}" if collection else db, self.namespaces
        tail = collection and self.separator + collection
        if exact := pairs.get(namespace):
            return exact
        if of_database := pairs.get(db):
            return of_database + tail
        for key, template in pairs.items():
            if template and key.startswith("/") and expressions.fullmatch(key[1:], namespace):
                after = collection and self.separator
                values = {"db": db, "coll": collection, "sep": self.separator, "sep_coll": tail}
                return template.format(**values, coll_sep=collection + after, sep_coll_sep=tail + after)
        return pairs.get("*") or db + tail
