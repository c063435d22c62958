"""Two ways in which older releases of Debezium spell ids and documents."""

import re
from contextlib import suppress

from mongezium.codec import rawbson
from mongezium.records import keys

# Each matches a whole string, so that only the exponents outside strings are left to match.
_EXPONENT = re.compile(rb'("(?:[^"\\]|\\.)*+")|(E)\+')
_QUOTED_EXPONENT = re.compile(rb'(\\"(?:[^\\]|\\\\\\?.|\\[^"\\])*+\\")|(E)\+')

# As long as `{"_id": `, which is all that the cut was meant to remove.
_CUT = 8
# What may have been cut off: the start of a shard key's name, by the length of that name, or `_id` itself.
_LOST_STARTS = ('{"______', '{"_____"', '{"___": ', '{"_id": ')
_LOST_BEFORE_SPACE = '{"____":'


def with_bare_exponents(text: bytes, quoted: bool) -> bytes:
    """`1.0E+7` becomes `1.0E7`. `quoted` says that the JSON is itself written as a JSON string."""
    return (_QUOTED_EXPONENT if quoted else _EXPONENT).sub(rb"\1\2", text)


def cut_id(document_key: bytes) -> bytes:
    """The `id` of a change's key before 2.5, from the JSON of its `documentKey`."""
    return document_key.decode()[_CUT:-1].encode()


def uncut(identifier: str) -> bytes:
    """A raw document key with the right `_id`, whose cut is `identifier`. Its first field's name is made up."""
    for start in (_LOST_BEFORE_SPACE,) if identifier.startswith(" ") else _LOST_STARTS:
        with suppress(ValueError):
            if "_id" in rawbson.elements(document := keys.parsed(f"{start}{identifier}}}")[1:]):
                return document
    raise ValueError("too much of the key was cut off")
