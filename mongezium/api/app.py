"""Builds the HTTP application."""

from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException as StarletteHTTPException

from mongezium import __version__
from mongezium.runtime.worker import Worker


def connector_status(mapping: dict[str, Any], worker: str) -> dict[str, Any]:
    task = {"id": 0, "state": mapping["state"], "worker_id": worker, "version": __version__}
    if error := mapping["error"]:
        task["trace"] = f"{error['cause']} {error['cure']}"
    connector = {"state": "RUNNING", "worker_id": worker, "version": __version__}
    return {"name": mapping["name"], "connector": connector, "tasks": [task], "type": "source"}


def create_app(worker: Worker) -> FastAPI:
    app = FastAPI(title="Mongezium", version=__version__, docs_url=None, redoc_url=None)

    @app.exception_handler(StarletteHTTPException)
    def as_connect_error(_: Request, error: StarletteHTTPException) -> JSONResponse:
        return JSONResponse({"error_code": error.status_code, "message": error.detail}, error.status_code)

    @app.get("/status")
    def status() -> JSONResponse:
        return JSONResponse(worker.status())

    @app.get("/healthz")
    async def healthz() -> JSONResponse:
        sickness = worker.sickness()
        return JSONResponse({"status": sickness or "healthy"}, 503 if sickness else 200)

    @app.get("/readyz")
    async def readyz() -> JSONResponse:
        return JSONResponse({"ready": worker.ready}, 200 if worker.ready else 503)

    @app.get("/connectors")
    def connectors(expand: str | None = None) -> Any:
        mappings = worker.status()["mappings"]
        if expand is None:
            return [mapping["name"] for mapping in mappings]
        return {mapping["name"]: {"status": connector_status(mapping, worker.address)} for mapping in mappings}

    @app.get("/connectors/{name}/status")
    def one_status(name: str) -> Any:
        for mapping in worker.status()["mappings"]:
            if mapping["name"] == name:
                return connector_status(mapping, worker.address)
        raise HTTPException(404, f"No status found for connector {name}")

    return app
