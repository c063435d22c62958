"""Raw BSON to cells, by the native encoder where it is built and by the Python one otherwise."""

import os
from typing import Literal

from mongezium.codec.style import Column, Style
from mongezium.errors import Fault

__all__ = ["ENCODER", "ENCODER_WARNING", "SLOW_ENCODER", "Column", "Style", "extract", "split"]


_SLOW = "The Python encoder is in use, which is over ten times slower than the native one, because"


def _choose(wanted: str) -> tuple[Literal["native", "python"], Fault | None]:
    """The encoder, and a warning if it is the slow one."""
    if wanted not in ("", "native", "python"):
        raise Fault(
            "encoder_unknown",
            f"MONGEZIUM_ENCODER is {wanted!r}, which names no encoder.",
            "Set it to `native` or `python`, or unset it.",
        )
    if wanted == "python":
        cure = "Unset the variable, unless that speed is enough."
        return "python", Fault("encoder_slow", f"{_SLOW} MONGEZIUM_ENCODER is `python`.", cure)
    try:
        import mongezium.codec._native  # noqa: F401
    except ImportError as error:
        if wanted == "native":
            raise Fault(
                "encoder_missing",
                f"MONGEZIUM_ENCODER is `native`, but the native encoder cannot be loaded: {error}.",
                "Install Rust and reinstall mongezium, or unset the variable to use the Python encoder.",
            ) from error
        cure = "Run `make install` in a clone, which fetches Rust if need be, or install Rust and reinstall mongezium."
        return "python", Fault("encoder_slow", f"{_SLOW} that cannot be loaded: {error}.", cure)
    return "native", None


ENCODER, SLOW_ENCODER = _choose(os.environ.get("MONGEZIUM_ENCODER", ""))
ENCODER_WARNING = f"{SLOW_ENCODER.cause} {SLOW_ENCODER.cure}" if SLOW_ENCODER else None

if ENCODER == "native":
    from mongezium.codec._native import extract, split
else:
    from mongezium.codec.reference import extract, split
