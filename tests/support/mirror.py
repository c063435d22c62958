"""Decides whether a topic replays to a collection, with PyMongo's JSON code and none of the package's."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion
from pymongo.collection import Collection

from tests.support.topics import Record

ANY_DATE = DatetimeConversion.DATETIME_AUTO
RELAXED = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=ANY_DATE)


def replay(records: Iterable[Record]) -> dict[bytes, Any]:
    """The last `after` of each key that was not deleted, by the key's bytes."""
    documents = {}
    for record in records:
        if record.value is None or record.value["op"] == "d":
            documents.pop(record.key_bytes, None)
        else:
            documents[record.key_bytes] = record.value["after"]
    return documents


def differences(collection: Collection, records: Iterable[Record]) -> list[str]:
    """One line for each document that is on one side only. Two keys for one document count too."""
    stored = collection.with_options(codec_options=CodecOptions(datetime_conversion=ANY_DATE)).find()
    expected = [_comparable(document) for document in stored]
    replayed = [
        _comparable(json_util.loads(json.dumps(after), json_options=RELAXED)) for after in replay(records).values()
    ]
    missing, extra = Counter(expected) - Counter(replayed), Counter(replayed) - Counter(expected)
    return [
        *(f"only in the collection: {text[:300]}" for text in missing),
        *(f"only on the topic: {text[:300]}" for text in extra),
    ]


def _comparable(document: Any) -> str:
    # As text, NaN equals itself, and 1, 1.0 and true differ.
    return json_util.dumps(document, json_options=RELAXED, sort_keys=True)
