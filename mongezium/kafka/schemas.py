"""A Schema Registry, through confluent-kafka's client."""

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from mongezium.errors import Fault, TransientFault
from mongezium.errors.redaction import redact
from mongezium.registry.avro import SchemaRegistry

_TIMEOUT_SECONDS = 3
_REST_SECONDS = 2
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

# Feeds are admitted one after another, so each waiting out the same timeout would stall their whole group.
_silent_until: dict[SchemaRegistry, float] = {}


class Schemas:
    """Each call has a connection of its own, since a feed makes one or two and then none for months."""

    def __init__(self, settings: SchemaRegistry) -> None:
        self._settings = settings
        self._name = f"The Schema Registry at {re.sub(r'(?<=://)[^/,]*@', '', settings.url.value)}"

    def register(self, subject: str, schema: str) -> int:
        with self._client(f"register a schema under {subject}") as client:
            return int(client.register_schema(subject, Schema(schema, "AVRO")))

    def look_up(self, subject: str, schema: str) -> int | None:
        with self._client(f"look up a schema under {subject}") as client, _unless_absent():
            return int(client.lookup_schema(subject, Schema(schema, "AVRO")).schema_id)
        return None

    def fetch(self, schema_id: int) -> str:
        with self._client(f"give schema {schema_id}") as client, _unless_absent():
            return str(client.get_schema(schema_id).schema_str)
        cure = "Point `schemaRegistry` at the one that the topic was written with."
        raise Fault("schema_unknown", f"{self._name} has no schema {schema_id}.", cure)

    def describe(self) -> str:
        with self._client("list its subjects") as client:
            return f"{self._name} answers. Subjects: {len(client.get_subjects()):,}."

    @contextmanager
    def _client(self, action: str) -> Iterator[Any]:
        if time.monotonic() < _silent_until.get(self._settings, 0):
            raise self._outage("timed out")
        try:
            client = SchemaRegistryClient(_properties(self._settings))
        except OSError as error:
            cure = "Check that they are readable PEM files, and `keyPassword`."
            raise Fault(
                "schema_registry_tls", f"The TLS files of `schemaRegistry` do not load: {error}.", cure
            ) from None
        try:
            with client:
                yield client
        except SchemaRegistryError as error:
            raise self._refusal(action, error) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._stranger(action) from None
        except Exception as error:  # Which HTTP library raises these depends on the client's version.
            raise self._failure(error) from None

    def _refusal(self, action: str, error: SchemaRegistryError) -> Fault:
        status = error.http_status_code
        cause = redact(f"{self._name} refused to {action} (HTTP {status}): {str(error.error_message)[:600]}")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            cure = "Check the login in `schemaRegistry`, and that it may read and write the topic's subjects."
            return Fault("schema_registry_denied", f"{self._name} denied the right to {action} (HTTP {status}).", cure)
        if status == HTTPStatus.CONFLICT:
            cure = "Keep it compatible (give new fields a default), relax the subject's rule, or use a new topic."
            return Fault("schema_incompatible", f"{cause.rstrip('.')}.", cure)
        if status == HTTPStatus.UNPROCESSABLE_ENTITY:
            cure = "Correct `avro.schema`, or take the subject out of read-only mode."
            return Fault("schema_refused", f"{cause.rstrip('.')}.", cure)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _BUSY:
            return self._outage(f"HTTP {status}")
        return self._stranger(action)

    def _failure(self, error: BaseException) -> Fault:
        root = error
        while earlier := root.__cause__ or root.__context__:
            root = earlier
        if isinstance(root, ssl.SSLError) and root.errno == ssl.SSL_ERROR_SSL:
            cure = "Check the scheme and host in `schemaRegistry.url`, `caFile` and `certificateFile`."
            return Fault("schema_registry_tls", f"{self._name} failed the TLS handshake: {root}.", cure)
        if isinstance(root, TimeoutError):
            _silent_until[self._settings] = time.monotonic() + _REST_SECONDS
        return self._outage(redact(str(error).rstrip(".")) or type(error).__name__)

    def _outage(self, why: str) -> TransientFault:
        cure = "Check that it is running, and `schemaRegistry.url`."
        return TransientFault("schema_registry_unreachable", f"{self._name} is not available: {why}.", cure)

    def _stranger(self, action: str) -> Fault:
        cause = f"{self._name} was asked to {action}, and did not answer as Confluent's API does."
        return Fault("schema_registry_url", cause, "Check `schemaRegistry.url`. Apicurio's ends in /apis/ccompat/v6.")


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        # A wrong path gives 404 too, but without the API's own code.
        if error.http_status_code != HTTPStatus.NOT_FOUND or error.error_code in (None, -1, HTTPStatus.NOT_FOUND):
            raise


def _properties(settings: SchemaRegistry) -> dict[str, Any]:
    properties: dict[str, Any] = {"url": settings.url.value, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
    if settings.username and settings.password:
        properties["basic.auth.user.info"] = f"{settings.username.value}:{settings.password.value}"
    if settings.token:
        fields = {
            "bearer.auth.token": settings.token.value,
            "bearer.auth.logical.cluster": settings.logical_cluster.value if settings.logical_cluster else "",
        }
        if settings.identity_pool:
            fields["bearer.auth.identity.pool.id"] = settings.identity_pool.value
        properties |= {"bearer.auth.credentials.source": "STATIC_TOKEN", **fields}
    if "https:" not in settings.url.value:
        # Nothing would be checked against the public authorities, and loading them is most of a call's time.
        return properties | {"ssl.ca.location": False}
    if settings.certificate_file:
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        properties["ssl.key.password"] = settings.key_password.value if settings.key_password else ""
    files = {"ca": settings.ca_file, "certificate": settings.certificate_file, "key": settings.key_file}
    return properties | {f"ssl.{name}.location": path for name, path in files.items() if path}
