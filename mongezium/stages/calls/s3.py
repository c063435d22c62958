"""`$s3Out`, `$s3Csv` and `$s3Attachments`."""

import logging
import re
import secrets
from contextlib import suppress
from functools import partial
from typing import Any

import httpx

from mongezium.registry.values import Count
from mongezium.stages.base import Place
from mongezium.stages.calls.calling import GRACE_SECONDS, Calling, Limits, check_size, given, text_of, unfit
from mongezium.stages.calls.http import Requesting, RequestOptions
from mongezium.stages.calls.http_wire import fields_of
from mongezium.stages.calls.s3_csv import rows
from mongezium.stages.calls.s3_objects import NoConditions, Objects
from mongezium.stages.message import Document, Message, to_json

log = logging.getLogger(__name__)

_ADDRESS = ("bucket", "key")
_BOUNDARY = re.compile(r';\s*boundary=("[^"]*"|[^;]*)', re.IGNORECASE)
_ROWS_BETWEEN_PAUSES = 10_000
_MOST_TAGS = 10_000
_CONFLICT_ROUNDS = 10


class _ObjectOptions(Limits):
    bucket: Any
    key: Any


class _OnObject(Calling):
    def __init__(self, options: _ObjectOptions, grace: float = 0) -> None:
        self.limits, self.expressions = options, given(options, *_ADDRESS)
        self._objects = Objects(options, grace)

    def close(self) -> None:
        self._objects.close()


class S3Out(_OnObject):
    def __init__(self, spec: Any, place: Place) -> None:
        for name in _ADDRESS:
            if isinstance(spec, dict) and f"${name}" in spec:
                if name in spec:
                    raise ValueError(f'Both "{name}" and "${name}" are given. Keep one.')
                spec = {name if key == f"${name}" else key: value for key, value in spec.items()}
        super().__init__(_ObjectOptions.model_validate(spec), GRACE_SECONDS)
        self._owner = place.owner
        # The ETags of recent writes, which spare asking for them.
        self._tags: dict[tuple[str, str], str] = {}
        self._plain_buckets: set[str] = set()

    def handle(self, message: Message, values: Document) -> list[Message]:
        address, content = _address(values), message.text or to_json(message.document())
        if address[0] not in self._plain_buckets:
            with suppress(NoConditions):
                self._replace(address, content)
                return [message]
        self.call("S3", partial(self._objects.put, *address, content), address)
        if address[0] not in self._plain_buckets:
            self._plain_buckets.add(address[0])
            log.warning(
                "%s: S3 refuses conditional writes, so a write that is long delayed could replace a newer one. "
                "Grant s3:GetObject too, or use a store that has If-Match.",
                self._owner,
            )
        return [message]

    def _replace(self, address: tuple[str, str], content: bytes) -> None:
        """Each write names the object that it replaces, so S3 refuses one that comes late, even from a dead worker."""
        tag = self._tags.pop(address, None)
        for _ in range(_CONFLICT_ROUNDS):
            if written := self.call("S3", partial(self._objects.replace, *address, content, tag), address):
                if len(self._tags) >= _MOST_TAGS:
                    self._tags.clear()
                self._tags[address] = written
                return
            # A call of its own: an attempt that was given up must never learn a newer ETag.
            tag = self.call("S3", partial(self._objects.tag, *address))
        raise NoConditions


class _CsvOptions(_ObjectOptions):
    separator: str = "\t"


class S3Csv(_OnObject):
    # All the rows of a batch are in memory, and in one transaction.
    batch_limit = 4

    def __init__(self, spec: Any, place: Place) -> None:
        options = _CsvOptions.model_validate(spec)
        self._separator = options.separator.replace("\\t", "\t")
        if len(self._separator) != 1 or self._separator in '"\r\n':
            raise ValueError('"separator" must be one character, and no quote or line break. Write one such as ",".')
        super().__init__(options)

    def handle(self, message: Message, values: Document) -> list[Message]:
        content, _ = self.call("S3", partial(self._objects.get, *_address(values)))
        outputs = []
        for row in rows(content, self._separator):
            outputs.append(message.with_document(row))
            if len(outputs) % _ROWS_BETWEEN_PAUSES == 0:
                self.environment.waiting(None)
        return outputs


class _AttachmentOptions(RequestOptions):
    attachments: Any
    max_bytes: Count = 64 << 20


class S3Attachments(Requesting):
    batch_limit = 8

    def __init__(self, spec: Any, place: Place) -> None:
        options = _AttachmentOptions.model_validate(spec)
        super().__init__(options, place)
        self.expressions = given(options, "url", "headers", "attachments")
        self._objects = Objects(options)

    def close(self) -> None:
        super().close()
        self._objects.close()

    def handle(self, message: Message, values: Document) -> list[Message]:
        url, headers = self.target(values)
        attachments = values.get("attachments")
        if not isinstance(attachments, list) or not attachments or not all(isinstance(x, dict) for x in attachments):
            raise unfit("attachments", "an array of one or more objects")
        boundary, body = secrets.token_hex(16), bytearray()
        for attachment in attachments:
            body += b"--%b\r\n%b\r\n" % (boundary.encode(), self._part(attachment))
            check_size(len(body), self.limits, "The request's body")
        body += b"--%b--\r\n" % boundary.encode()
        content_type = _BOUNDARY.sub("", headers.get("Content-Type", "multipart/mixed"))
        headers["Content-Type"] = f"{content_type}; boundary={boundary}"
        return self.request(message, "POST", url, headers, bytes(body))

    def _part(self, attachment: Document) -> bytes:
        extra = fields_of({name: value for name, value in attachment.items() if name not in _ADDRESS}, "attachments")
        content, content_type = self.call("S3", partial(self._objects.get, *_address(attachment)))
        headers = httpx.Headers(extra, encoding="utf-8")
        headers.setdefault("Content-Type", " ".join(content_type.split()))
        headers.update({"Content-Length": str(len(content)), "Content-Transfer-Encoding": "binary"})
        return b"%b\r\n%b" % (b"".join(b"%b: %b\r\n" % each for each in headers.raw), content)


def _address(values: Document) -> tuple[str, str]:
    return text_of(values, "bucket"), text_of(values, "key")
