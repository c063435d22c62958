"""How Java reads, narrows and writes numbers. What reads text raises ValueError."""

import math
import re
import struct
from decimal import ROUND_HALF_EVEN, ROUND_UP, Context, Decimal, InvalidOperation

from mongezium.registry.transforms.spelling import BLANKS

BITS = {"int8": 8, "int16": 16, "int32": 32, "int64": 64}

_INTEGER = re.compile(r"[+-]?\d+")
_DECIMAL = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,9})?")
_FLOAT = re.compile(
    r"(?P<word>[+-]?(?:NaN|Infinity))|(?:(?P<decimal>[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?)"
    r"|(?P<hex>[+-]?0[xX](?:[0-9a-fA-F]++\.?[0-9a-fA-F]*+|\.[0-9a-fA-F]++)[pP][+-]?\d++))[fFdD]?",
    re.ASCII,
)


def parse_integer(text: str, bits: int) -> int:
    if not _INTEGER.fullmatch(text) or wrapped(number := int(text), bits) != number:
        raise ValueError("no such integer")
    return number


def parse_decimal(text: str) -> Decimal:
    if not _DECIMAL.fullmatch(text):
        raise ValueError("no decimal")
    number = Decimal(text)
    return number if number else number.copy_abs()


def parse_float(text: str) -> Decimal | float:
    """As exact as it was written, so that it is rounded only once."""
    if not (found := _FLOAT.fullmatch(text.strip(BLANKS))):
        raise ValueError("no number")
    try:
        return float.fromhex(found["hex"]) if found["hex"] else Decimal(found["decimal"] or found["word"])
    except OverflowError:
        return -math.inf if found["hex"].startswith("-") else math.inf
    except InvalidOperation:
        return float(found["decimal"])


def wrapped(number: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def clamped(number: int | float, bits: int) -> int:
    half = 1 << (bits - 1)
    return int(max(-half, min(half - 1, number)))


def to_integer(number: int | float | Decimal, bits: int) -> int:
    """As a cast does: a float stops at the ends of an int or a long, and all else wraps around."""
    if isinstance(number, float):
        return 0 if math.isnan(number) else wrapped(clamped(number, max(bits, 32)), bits)
    if isinstance(number, Decimal) and int(number.as_tuple().exponent) >= bits:
        return 0
    return wrapped(int(number), bits)


def to_float32(number: int | float | Decimal) -> float:
    near = float(number)
    if math.isfinite(near) and near != number and not struct.pack("<d", near)[0] & 1:
        # An odd neighbour is never a tie between two floats, so rounding again cannot go the wrong way.
        near = math.nextafter(near, math.inf if number > near else -math.inf)
    try:
        return float(struct.unpack("<f", struct.pack("<f", near))[0])
    except OverflowError:
        return math.copysign(math.inf, near)


def double_text(number: float) -> str:
    """Double.toString, from Java 19 on."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return float.__repr__(number)
    if not math.isfinite(number):
        return str(Decimal(number))
    # Java takes the nearest two digits where one would do: 4.9E-324.
    two = f"{number:.1e}"
    return _scientific(Decimal(two if float(two) == number else float.__repr__(number)))


def float_text(number: float) -> str:
    """Float.toString, from Java 19 on."""
    number = to_float32(number)
    if number == 0 or not math.isfinite(number):
        return double_text(number)
    # At a power of two more lies above than below, so the nearest may miss where the next one fits.
    contexts = (Context(digits, rounding) for digits in range(2, 10) for rounding in (ROUND_HALF_EVEN, ROUND_UP))
    shortest = next(each for context in contexts if to_float32(each := context.create_decimal(number)) == number)
    return repr(float(shortest)) if 1e-3 <= abs(number) < 1e7 else _scientific(shortest)


def _scientific(number: Decimal) -> str:
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' if number < 0 else ''}{digits[0]}.{digits[1:] or 0}E{number.adjusted()}"


def scale_of(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def unscaled_bytes(number: Decimal) -> bytes:
    """A decimal as Kafka Connect stores it: its digits, in the shortest two's complement."""
    sign, digits, _ = number.as_tuple()
    unscaled = int(Decimal((sign, digits, 0)))
    return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    sign, digits, _ = Decimal(int.from_bytes(unscaled, signed=True)).as_tuple()
    return Decimal((sign, digits, -scale))
