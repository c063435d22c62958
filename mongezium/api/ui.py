"""Serves the status page, whose script reads `/status`."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    # Trusted Types make the browser refuse any attempt to turn a string into markup.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # A cached script must not outlive an upgrade of the worker.
    "Cache-Control": "no-cache",
}


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    folder = files("mongezium.api") / "page"
    contents = {file.name: file.read_bytes() for file in folder.iterdir() if PurePath(file.name).suffix in _MEDIA_TYPES}

    @routes.get("/ui")
    async def page() -> Response:
        return await page_file("index.html")

    @routes.get("/ui/{name}")
    async def page_file(name: str) -> Response:
        if name not in contents:
            raise HTTPException(404, "The status page has no such file. The page is at /ui.")
        return Response(contents[name], media_type=_MEDIA_TYPES[PurePath(name).suffix], headers=_HEADERS)

    return routes
