"""Debezium's `schema.name.adjustment.mode` and `field.name.adjustment.mode`, which make names fit for Avro."""

import re
from functools import lru_cache

from mongezium.registry.formats.debezium import Adjustment
from mongezium.registry.formats.versions import is_before
from mongezium.registry.names import code_units, unicode_escape

# `avro_unicode` escapes with an underscore, so it escapes the underscore too.
_UNFIT_IN_SCHEMA = {"avro": re.compile(r"^[0-9.]|[^\w.]", re.A), "avro_unicode": re.compile(r"^[0-9.]|[^a-zA-Z0-9.]")}
_UNFIT_IN_FIELD = {"avro": re.compile(r"^[0-9]|\W", re.A), "avro_unicode": re.compile(r"^[0-9]|[^a-zA-Z0-9]")}


def adjusted_schema_name(name: str, mode: Adjustment, version: str | None = None) -> str:
    """Dots stay, and only the first of the parts between them is kept from starting with a digit."""
    return name if mode == "none" else _adjusted(name, mode, _UNFIT_IN_SCHEMA[mode], not is_before(version, 2, 3))


def adjusted_field_name(name: str, mode: Adjustment, version: str | None = None) -> str:
    if mode == "none":
        return name
    return _adjusted(name, mode, _UNFIT_IN_FIELD[mode], is_before(version, 2, 2) or not is_before(version, 2, 3))


@lru_cache(maxsize=4096)
def _adjusted(name: str, mode: Adjustment, unfit: re.Pattern[str], keeps_leading_digit: bool) -> str:
    def underscores(found: re.Match[str]) -> str:
        width = len(code_units(found[0]))
        is_leading_digit = found.start() == 0 and width == 1 and found[0].isdecimal()
        return f"_{found[0]}" if is_leading_digit and keeps_leading_digit else "_" * width

    return unfit.sub(unicode_escape if mode == "avro_unicode" else underscores, name)
