"""Raw BSON to cells, by the native encoder where it is built and by the Python one otherwise."""

import os
from typing import Literal

from mongezium.codec.style import Column, Style
from mongezium.errors import Fault

__all__ = ["ENCODER", "Column", "Style", "extract", "split"]


def _choose(wanted: str) -> Literal["native", "python"]:
    if wanted not in ("", "native", "python"):
        raise Fault(
            "encoder_unknown",
            f"MONGEZIUM_ENCODER is {wanted!r}, which names no encoder.",
            "Set it to `native` or `python`, or unset it.",
        )
    if wanted == "python":
        return "python"
    try:
        import mongezium.codec._native  # noqa: F401
    except ImportError as error:
        if wanted == "native":
            raise Fault(
                "encoder_missing",
                f"MONGEZIUM_ENCODER is `native`, but the native encoder cannot be loaded: {error}.",
                "Install Rust and reinstall mongezium, or unset the variable to use the Python encoder.",
            ) from error
        return "python"
    return "native"


ENCODER = _choose(os.environ.get("MONGEZIUM_ENCODER", ""))

if ENCODER == "native":
    from mongezium.codec._native import extract, split
else:
    from mongezium.codec.reference import extract, split
