"""Every failure is answered in Kafka Connect's shape: `error_code` and `message`."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from confluent_kafka import KafkaException
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pymongo.errors import PyMongoError
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from mongezium.errors import Fault, InvalidRequest
from mongezium.errors.redaction import redact
from mongezium.errors.rules import UNKNOWN, explain
from mongezium.registry import RegistryError
from mongezium.registry.problems import dotted

log = logging.getLogger(__name__)


def error_reply(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error_code": status, "message": redact(message)}, status, headers)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> JSONResponse:
        status, message = error.status_code, error.detail
        if message == HTTPStatus(status).phrase:
            message = f"HTTP {status} {message}"
        allowed = _methods(app, request.scope["path"]) if status == 405 else None
        return error_reply(status, message, {"Allow": allowed} if allowed else error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        return error_reply(400, " ".join(["The request is not valid.", *map(_finding, error.errors()[:10])]))

    @app.exception_handler(InvalidRequest)
    def impossible(_: Request, error: InvalidRequest) -> JSONResponse:
        return error_reply(400, str(error))

    @app.exception_handler(RegistryError)
    def invalid(_: Request, error: RegistryError) -> JSONResponse:
        lines = (
            f"Connector configuration is invalid and contains the following {len(error.problems)} error(s):",
            *map(str, error.problems),
            "You can also find the above list of errors at the endpoint "
            "`/connector-plugins/{connectorType}/config/validate`",
        )
        return error_reply(400, "\n".join(lines))

    def unavailable(request: Request, error: Exception) -> JSONResponse:
        fault = explain(error)
        if fault.code == UNKNOWN and isinstance(error, KafkaException):
            return error_reply(
                503, f"Kafka cannot serve this now: {error.args[0].str()}. Check the brokers, and retry."
            )
        if fault.code == UNKNOWN:
            log.error("%s %s: %s", request.method, request.url.path, fault, exc_info=error)
        return error_reply(500 if fault.code == UNKNOWN else 503, str(fault))

    for kind in (Fault, KafkaException, PyMongoError, Exception):
        app.add_exception_handler(kind, unavailable)


def _finding(error: Any) -> str:
    """Never with the value, which may be a secret."""
    return f"{dotted(tuple(error['loc']))}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."


def _methods(app: FastAPI, path: str) -> str:
    # The framework names only the methods of the first route that has this path.
    described = app.openapi()["paths"].items()
    return ", ".join(method.upper() for each, item in described if compile_path(each)[0].match(path) for method in item)
