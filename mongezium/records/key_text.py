"""A record key as text, for messages, dead letters and requests. Avro's keys are not text."""

from contextlib import suppress

_BINARY = "hex:"


def key_text(key: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not (text := key.decode()).startswith((_BINARY, "\0")):
            return text
    return _BINARY + key.hex()


def key_bytes(text: str) -> bytes:
    with suppress(ValueError):
        if text.startswith(_BINARY):
            return bytes.fromhex(text.removeprefix(_BINARY))
    return text.encode()
