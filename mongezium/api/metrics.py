"""Serves Prometheus metrics."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from mongezium.worker.admin import Admin
from mongezium.worker.metrics import make_collectors

# The version of the text format that every scraper reads.
_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def router(admin: Admin) -> APIRouter:
    routes = APIRouter()
    collectors = make_collectors(admin.status)

    @routes.get("/metrics", response_class=PlainTextResponse, summary="Metrics in Prometheus's text format")
    def metrics() -> PlainTextResponse:
        return PlainTextResponse(generate_latest(collectors), media_type=_MEDIA_TYPE)

    return routes
