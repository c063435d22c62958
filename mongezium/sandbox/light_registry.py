"""A stand-in Schema Registry: it starts at once, and can be made to fail as a real one cannot."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mongezium.sandbox.process import HOST

# High enough to make a record's prefix invalid UTF-8.
_FIRST_ID = 200


class StandIn(ThreadingHTTPServer):
    """`status` is answered to every request while it is set. `authorization` is the header that it demands."""

    request_queue_size = 64

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__((HOST, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self.server_port}"
        self.status: int | None = None
        self.authorization: str | None = None
        self.schemas: list[str] = []
        self.subjects: dict[str, set[str]] = {}
        self.requests: list[str] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: list[str], schema: str) -> tuple[int, object]:
        ids = dict(enumerate(self.schemas, _FIRST_ID))
        match path:
            case ["subjects"]:
                return 200, list(self.subjects)
            case ["subjects", subject, "versions"]:
                self.schemas += [schema] * (schema not in self.schemas)
                self.subjects.setdefault(subject, set()).add(schema)
                return 200, {"id": _FIRST_ID + self.schemas.index(schema)}
            case ["subjects", subject] if schema in self.subjects.get(subject, ()):
                found = _FIRST_ID + self.schemas.index(schema)
                return 200, {"id": found, "schema": schema, "subject": subject, "version": 1}
            case ["schemas", "ids", number] if int(number) in ids:
                return 200, {"schema": ids[int(number)]}
            case ["subjects" | "schemas", *_]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        server = self.server
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append(self.path)
        denied = server.authorization and self.headers["Authorization"] != server.authorization
        if status := (401 if denied else server.status):
            reply: object = {"error_code": status, "message": "No"}
        else:
            status, reply = server.answer(self.path.partition("?")[0].split("/")[1:], sent.get("schema", ""))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, format: str, *args: object) -> None:
        pass
