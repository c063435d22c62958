"""From a message's values to what HTTP carries, and back."""

import json
import re
from contextlib import suppress
from typing import Any

import bson
import httpx

from mongezium.codec.messages import from_json
from mongezium.stages.calls.calling import UnfitError, unfit
from mongezium.stages.message import CODEC, key_for, to_json

Fields = list[tuple[bytes, bytes]]

TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


def url_of(value: object) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(value if isinstance(value, str) else "")
        # The resolver encodes a host like this, and fails on an empty or overlong label.
        url.raw_host.decode().encode("idna")
        if url.scheme in ("http", "https") and url.host and (url.port is None or 0 < url.port < 65536):
            return url
    raise unfit("url", "an http or https URL")


def fields_of(value: object, option: str) -> Fields:
    """Header lines. An array gives one for each of its items, and null gives none."""
    if not isinstance(value, dict):
        raise unfit(option, "an object")
    fields = []
    for name, member in value.items():
        if not TOKEN.fullmatch(name):
            raise unfit(option, "an object whose keys are all header names")
        for item in member if isinstance(member, list) else [member]:
            if item is None:
                continue
            text = str(item).encode() if isinstance(item, bson.ObjectId) else key_for(item)
            if _CONTROL.search(text):
                raise unfit(option, "free of line breaks and control characters")
            fields.append((name.encode(), text.strip()))
    return fields


def encoded(body: object, content_type: str) -> tuple[bytes, str]:
    """The bytes, and the content type to use if there is none."""
    if isinstance(body, bytes):
        return bytes(body), "application/octet-stream"
    if isinstance(body, str) and not _is_json(content_type):
        return body.encode(), "text/plain; charset=utf-8"
    return to_json(body), "application/json"


def decoded(response: httpx.Response, body: bytes) -> Any:
    """JSON if it says so, otherwise text, or binary data if it is not text."""
    if not body:
        return None
    if _is_json(response.headers.get("content-type", "")):
        try:
            # Read alone first, or a fragment such as `1, "w": 2` would pass.
            json.loads(text := body.decode("utf-8-sig"))
            return bson.decode(from_json(b'{"v":%b}' % text.encode()), CODEC)["v"]
        except (ValueError, RecursionError, bson.errors.BSONError):
            if response.is_success:
                cause = "The response says that it is JSON, but is not JSON that BSON can hold."
                raise UnfitError("response_unreadable", cause, "Correct the server, or leave out `as`.") from None
    try:
        return body.decode(response.charset_encoding or "utf-8").encode().decode()
    except (ValueError, LookupError):
        return body


def _is_json(content_type: str) -> bool:
    return content_type.partition(";")[0].strip().lower().endswith(("/json", "+json"))
