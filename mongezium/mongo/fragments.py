"""Puts together the events that `$changeStreamSplitLargeEvent` cut up."""

import bson

from mongezium.codec import rawbson
from mongezium.codec.transcode import Style, extract
from mongezium.failpoints import Failpoint, reach

_COLUMNS = ((("splitEvent", "fragment"), Style.INT), (("splitEvent", "of"), Style.INT))
# A first fragment's token is the event's own, with a zero before the closing byte.
_FIRST_FRAGMENT_END, _END = "2904", "04"


class Reassembler:
    def __init__(self) -> None:
        self._fields: dict[str, bytes] = {}

    @property
    def midway(self) -> bool:
        return bool(self._fields)

    def whole_events(self, events: list[bytes]) -> list[bytes]:
        whole = []
        for event, (fragment, count) in zip(events, extract(events, _COLUMNS), strict=True):
            if fragment is None:
                whole.append(event)
                continue
            self._add(event, fragment)
            reach(Failpoint.FRAGMENT_READ)
            if fragment == count:
                whole.append(rawbson.document(self._fields))
                self._fields = {}
        return whole

    def _add(self, event: bytes, fragment: int) -> None:
        fields = rawbson.elements(event)
        del fields["splitEvent"]
        token = bson.decode(fields.pop("_id")[1:])
        if fragment == 1:
            token["_data"] = token["_data"].removesuffix(_FIRST_FRAGMENT_END) + _END
            self._fields = {"_id": rawbson.raw(token)}
        self._fields.update(fields)
