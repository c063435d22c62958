"""RAW values that `bson` cannot write, seeded random ones, and ways to look at them."""

import json
import math
import struct
from decimal import Decimal

from bson import Decimal128

from mongezium.codec.rawbson import Kind, array, document, join, raw
from mongezium.codec.style import Style

MODES = (Style.RELAXED, Style.CANONICAL, Style.PLAIN)
_PIECES = [
    *(text.encode() for text in ["a", "_id", "$", "$oid", "$ref", "$invalidUtf8", ":", '"', "\\", "é", "😀"]),
    *(b"\n", b"\x1f", b"\x7f", b"\x08\x0c\r\t", b"0123456789abcdef" * 3),
    *(b"\xff", b"\xc3", b"\xed\xa0\x80", b"\xf0\x9f\x98", b"\xc0\x80", b"\xf4\x90\x80\x80"),
]


def string(content, kind=Kind.STRING):
    return struct.pack("<BI", kind, len(content) + 1) + content + b"\0"


def date(ms):
    return struct.pack("<Bq", Kind.DATE, ms)


def decimal(text):
    return raw(Decimal128(text))


def subdocument(**members):
    return b"\x03" + document(members)


def cell(encoder, value, style):
    return encoder.extract([document({"v": value})], [(("v",), style)])[0][0]


def strict_json(data, **options):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(data.decode(), parse_constant=refuse, **options)


def random_text(rng):
    return b"".join(rng.choices(_PIECES, k=rng.randrange(4)))


def random_integer(rng):
    bits = rng.choice([3, 31, 41, 48, 53, 63])
    return rng.choice([rng.randrange(-(2**bits), 2**bits), 2**bits - 1, -(2**bits)])


def random_double(rng):
    return rng.choice(
        [
            struct.unpack("<d", rng.randbytes(8))[0],
            random_integer(rng) / 2 ** rng.randrange(12),
            float(f"{rng.randrange(-999, 999)}e{rng.randrange(-12, 25)}"),
            math.nextafter(10.0 ** rng.randrange(-8, 24), rng.choice([0, math.inf])),
            2.0 ** rng.randrange(-1074, 1024),
            rng.choice([0.0, -0.0, math.inf, -math.inf, math.nan, 2.0**63, 1e16, 1e-4, 1e-5]),
        ]
    )


def random_decimal(rng):
    exact = Decimal(random_double(rng))
    if len(exact.as_tuple().digits) <= 34 and rng.random() < 0.6:
        return decimal(exact)
    if rng.random() < 0.3:
        return b"\x13" + rng.randbytes(16)
    return decimal(f"{random_integer(rng)}{'0' * rng.randrange(4)}E{rng.randrange(-28, 24)}")


def random_document(rng, depth=0):
    return join((random_text(rng), random_value(rng, depth + 1)) for _ in range(rng.randrange(5)))


def random_value(rng, depth=0):
    nested = (Kind.DOCUMENT, Kind.ARRAY, Kind.CODE_WITH_SCOPE)
    kind = rng.choice([kind for kind in Kind if depth < 4 or kind not in nested] + [*nested] * (depth < 2))
    head = bytes([kind])
    match kind:
        case Kind.DOCUMENT:
            return head + random_document(rng, depth)
        case Kind.ARRAY:
            return array(random_value(rng, depth + 1) for _ in range(rng.randrange(4)))
        case Kind.CODE_WITH_SCOPE:
            body = string(random_text(rng))[1:] + random_document(rng, depth)
            return head + struct.pack("<I", len(body) + 4) + body
        case Kind.STRING | Kind.CODE | Kind.SYMBOL:
            return string(random_text(rng), kind)
        case Kind.DB_POINTER:
            return string(random_text(rng), kind) + rng.randbytes(12)
        case Kind.REGEX:
            return b"%b%b\0%b\0" % (head, random_text(rng), rng.choice([b"", b"xi", random_text(rng)]))
        case Kind.BINARY:
            subtype, data = rng.choice([0, 2, 3, 4, 0x80]), rng.randbytes(rng.choice([0, 1, 2, 16]))
            data = struct.pack("<I", len(data)) + data if subtype == 2 else data
            return head + struct.pack("<IB", len(data), subtype) + data
        case Kind.DOUBLE:
            return raw(random_double(rng))
        case Kind.DECIMAL:
            return random_decimal(rng)
        case Kind.INT64 | Kind.DATE | Kind.TIMESTAMP:
            return head + struct.pack("<q", random_integer(rng))
        case Kind.BOOL:
            return raw(rng.random() < 0.5)
    return head + rng.randbytes({Kind.INT32: 4, Kind.OBJECT_ID: 12}.get(kind, 0))
