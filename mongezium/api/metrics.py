"""Serves Prometheus metrics."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, StreamingResponse

from mongezium.worker.admin import Admin
from mongezium.worker.metrics import exposition

# The version of the text format that every scraper reads.
_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def router(admin: Admin) -> APIRouter:
    routes = APIRouter()

    @routes.get("/metrics", response_class=PlainTextResponse, summary="Metrics in Prometheus's text format")
    def metrics() -> StreamingResponse:
        return StreamingResponse(exposition(admin.status()), media_type=_MEDIA_TYPE)

    return routes
