"""What the tests of the HTTP API share."""

from urllib.parse import quote

from tests.support.waiting import wait_until

CLASS = "mongezium.MongeziumConnector"


def start(rig, mappings=(), **options):
    """A worker that has read its control topic."""
    rig.registry(list(mappings), createTopics=True)
    worker = rig.start(**options)
    wait_until(lambda: worker.get("/health").is_success, what="the worker to finish starting")
    return worker


def config(rig, collection, **more):
    if collection not in rig.db.list_collection_names():
        rig.db.create_collection(collection)
    name = f"{rig.name}.{collection}"
    return {"connector.class": CLASS, "namespace": name, "topic": name, **more}


def path(name, rest=""):
    return f"/connectors/{quote(name, safe='')}{rest}"


def call(worker, method, url, status, body=None, **options):
    reply = worker.http.request(method, url, json=body, **options)
    assert reply.status_code == status, f"{method} {url}: {reply.text}"
    return reply.json() if reply.content else None
