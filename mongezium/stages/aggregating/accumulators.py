"""MongoDB's accumulators, a value at a time. Each state is BSON, starts as None, and is never changed in place."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from bson import DBRef, Decimal128, Int64
from bson.decimal128 import create_decimal128_context

from mongezium.errors import Fault
from mongezium.stages.aggregating.ordering import identity, is_number, rank
from mongezium.stages.evaluation import MISSING

_DECIMAL = create_decimal128_context()
_DECIMAL.clear_traps()
_INT, _LONG, _DOUBLE, _DECIMAL128 = range(4)


class Accumulator(NamedTuple):
    add: Callable[[Any, Any], Any]
    result: Callable[[Any], Any] = lambda state: state
    grows: bool = False


class _Total(NamedTuple):
    """Decimals are summed apart. The rest go into two doubles, of which `low` keeps what `high` rounds away."""

    widest: int = _INT
    terms: int = 0
    high: float = 0.0
    low: float = 0.0
    # The plain sum, which alone survives an infinity.
    plain: float = 0.0
    decimals: str = "0"

    def plus(self, number: float) -> "_Total":
        rounded = number + self.low
        low = self.low - (rounded - number)
        high = self.high + rounded
        taken = high - rounded
        low += (self.high - taken) + (rounded - (high - taken))
        return self._replace(high=high, low=low, plain=self.plain + number)

    def as_double(self) -> float:
        return self.plain if math.isnan(self.high) else self.high

    def as_decimal(self) -> Decimal:
        exact = _DECIMAL.create_decimal_from_float
        rest = _DECIMAL.add(exact(self.high), exact(self.low)) if math.isfinite(self.high) else exact(self.plain)
        return _DECIMAL.add(Decimal(self.decimals), rest)


def _total(state: Any, value: Any) -> Any:
    if not is_number(value):
        return state
    total = _Total(*state or ())
    if isinstance(value, Decimal128):
        width = _DECIMAL128
        total = total._replace(decimals=str(_DECIMAL.add(Decimal(total.decimals), value.to_decimal())))
    elif isinstance(value, Int64):
        # A double holds each half exactly.
        width, lower = _LONG, abs(value) % 2**32 * (-1 if value < 0 else 1)
        total = total.plus(float(lower)).plus(float(value - lower))
    else:
        width, total = _DOUBLE if isinstance(value, float) else _INT, total.plus(float(value))
    return list(total._replace(widest=max(total.widest, width), terms=total.terms + 1))


def _sum(state: Any) -> Any:
    total = _Total(*state or ())
    if total.widest == _DECIMAL128:
        return Decimal128(total.as_decimal())
    if total.widest != _DOUBLE and -(2**63) <= (whole := int(total.high) + int(total.low)) < 2**63:
        return Int64(whole) if total.widest == _LONG else whole
    return total.as_double()


def _average(state: Any) -> Any:
    if state is None:
        return None
    total = _Total(*state)
    if total.widest == _DECIMAL128:
        return Decimal128(_DECIMAL.divide(total.as_decimal(), total.terms))
    return total.as_double() / total.terms


def _spread(state: Any, value: Any) -> Any:
    """Welford's method."""
    if not is_number(value):
        return state
    count, mean, squares = state or (0, 0.0, 0.0)
    number = float(_DECIMAL.plus(value.to_decimal()) if isinstance(value, Decimal128) else value)
    step = number - mean
    mean += step / (count + 1)
    return [count + 1, mean, squares + step * (number - mean)]


def _deviation(state: Any) -> float | None:
    if state is None:
        return None
    count, _, squares = state
    return math.sqrt(squares / count) if squares >= 0 else math.nan


def _extreme(choose: Callable[..., Any]) -> Accumulator:
    def add(state: Any, value: Any) -> Any:
        if value is None or value is MISSING:
            return state
        return value if state is None else choose(state, value, key=rank)

    return Accumulator(add)


def _push(state: Any, value: Any) -> Any:
    return state if value is MISSING else [*(state or ()), value]


def _add_to_set(state: Any, value: Any) -> Any:
    identities, values = state or ([], [])
    if value is MISSING or (new := identity(value)) in identities:
        return state
    return [[*identities, new], [*values, value]]


def _merge(state: Any, value: Any) -> Any:
    if value is None or value is MISSING:
        return state
    if not isinstance(value, dict | DBRef):
        cause = "$mergeObjects was given something other than an object."
        raise Fault("stage_failed", cause, "Make the stage safe for such messages.")
    return _members(state or {}) | _members(value)


def _members(value: Any) -> dict[str, Any]:
    return dict(value.as_doc() if isinstance(value, DBRef) else value)


ACCUMULATORS = {
    "$addToSet": Accumulator(_add_to_set, lambda state: state[1] if state else [], grows=True),
    "$avg": Accumulator(_total, _average),
    "$count": Accumulator(lambda state, _: (state or 0) + 1),
    "$last": Accumulator(lambda _, value: None if value is MISSING else value),
    "$max": _extreme(max),
    "$mergeObjects": Accumulator(_merge, lambda state: state or {}, grows=True),
    "$min": _extreme(min),
    "$push": Accumulator(_push, lambda state: state or [], grows=True),
    "$stdDevPop": Accumulator(_spread, _deviation),
    "$sum": Accumulator(_total, _sum),
}
