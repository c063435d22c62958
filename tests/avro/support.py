"""A stand-in Schema Registry for what a real one cannot be made to do, and Confluent's own reader."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import bson
from bson import DatetimeMS, Timestamp
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from mongezium.formats import Binding, format_for
from mongezium.kafka.schemas import Schemas
from mongezium.registry import Mapping
from mongezium.registry.avro import SchemaRegistry

TOKEN = {"_data": "8200000064000000072B042C0100296E5A1004"}


class StandIn(ThreadingHTTPServer):
    """`status` is answered to every request while it is set. `authorization` is the header that it demands."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.status = self.authorization = None
        self.schemas, self.subjects, self.requests = [], {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, schema):
        # Ids start high enough to make a record's prefix invalid UTF-8.
        ids = dict(enumerate(self.schemas, 200))
        match path:
            case ["subjects"]:
                return 200, list(self.subjects)
            case ["subjects", subject, "versions"]:
                self.schemas += [schema] * (schema not in self.schemas)
                self.subjects.setdefault(subject, set()).add(schema)
                return 200, {"id": 200 + self.schemas.index(schema)}
            case ["subjects", subject] if schema in self.subjects.get(subject, ()):
                return 200, {"id": 200 + self.schemas.index(schema), "schema": schema, "subject": subject, "version": 1}
            case ["schemas", "ids", number] if int(number) in ids:
                return 200, {"schema": ids[int(number)]}
            case ["subjects" | "schemas", *_]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        return 404, {"error_code": 404, "message": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append(self.path)
        denied = server.authorization and self.headers["Authorization"] != server.authorization
        if status := (401 if denied else server.status):
            reply = {"error_code": status, "message": "No"}
        else:
            status, reply = server.answer(self.path.partition("?")[0].split("/")[1:], sent.get("schema"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


def store(url, **settings):
    return Schemas(SchemaRegistry.model_validate({"url": url, **settings}))


def mapping(**options):
    return Mapping.model_validate({"name": "orders", "namespace": "shop.orders", "topic": "t", **options})


def made(url, *, prepared=True, **options):
    format_ = format_for(Binding(mapping(encoding="avro", **options), "shop", "orders", "t", schemas=store(url)))
    if prepared:
        format_.prepare()
    return format_


def deserialized(url, values, field=MessageField.VALUE):
    with SchemaRegistryClient({"url": url, "ssl.ca.location": False}) as client:
        read = AvroDeserializer(client, conf={"subject.name.strategy.type": "TOPIC"})
        return [read(value, SerializationContext("t", field)) for value in values]


def event(operation, before=None, after=None, **fields):
    head = {"_id": TOKEN, "clusterTime": Timestamp(100, 7), "wallTime": DatetimeMS(100_250), "documentKey": {"_id": 1}}
    images = {"fullDocumentBeforeChange": before, "fullDocument": after}
    return bson.encode({**head, "operationType": operation, **images, **fields})


def record(name="Order", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": each} for key, each in fields.items()]}
