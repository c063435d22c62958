"""The version of another tool."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from mongezium.registry.problems import quoted
from mongezium.registry.values import scalar_text

_VERSION = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?(?:[.-][\w.-]*)?")

Numbers = tuple[int, int, int]


def numbers_of(version: str) -> Numbers:
    """`2.5.4.Final` is (2, 5, 4), and `2.5` is (2, 5, 0). Raises ValueError."""
    if not (match := _VERSION.fullmatch(version.strip())):
        raise ValueError(f'{quoted(version)} is not a version. Write it as "2.5" or "2.5.4.Final".')
    return int(match[1]), int(match[2]), int(match[3] or 0)


def is_before(version: str | None, *release: int) -> bool:
    """Where no version is named, the newest is meant."""
    return version is not None and numbers_of(version) < release


def _checked(version: str) -> str:
    numbers_of(version)
    return version.strip()


Version = Annotated[str, BeforeValidator(scalar_text, json_schema_input_type=str), AfterValidator(_checked)]
