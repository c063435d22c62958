"""A snapshot on request."""

import json
import subprocess
import sys
from collections import Counter

from tests.api.connect import call, config, path, start
from tests.support.load import Load


def test_a_snapshot_on_request_sends_documents_again_while_streaming_goes_on(rig):
    topic, name = config(rig, "orders")["topic"], "shop/orders"
    worker = start(rig, [{"name": name, "namespace": topic, "topic": topic, "snapshotChunkSize": 20}])
    worker.wait_running()

    def verb(*arguments):
        command = [sys.executable, "-m", "mongezium", "snapshot", *arguments, "--port", str(worker.port)]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def reads():
        """Of the documents that the load leaves alone."""
        keys = (each.key["_id"] for each in rig.records(topic) if each.value["op"] == "r")
        return Counter(key for key in keys if 0 <= key < 100)

    load = Load(rig.db.orders)
    with load:
        rig.db.orders.insert_many([{"_id": n, "odd": n % 2} for n in range(100)])
        load.let_write()
        asked = verb(name, "--query", '{"odd": {"$eq": {"$numberLong": "1"}}}', "--json")
        assert json.loads(asked.stdout)["feeds"] == [{"namespace": topic, "topic": topic}]
        rig.wait_until(lambda: reads() == Counter(range(1, 100, 2)), what="the odd documents")
        assert verb(name).returncode == 0
        rig.wait_until(lambda: reads() == {n: 1 + n % 2 for n in range(100)}, what="every document")
        load.let_write()
    load.assert_delivered_once(rig, topic, snapshots=2)

    scripts = ({"$where": "true"}, {"$or": [{"$expr": {"$function": {"body": "", "args": [], "lang": "js"}}}]})
    for query in (*scripts, [], {"$nope": 1}, {"a": {"$in": 1}}, {"a": {"$oid": "x"}}, {"$oid": "0" * 24}):
        call(worker, "POST", path(name, "/snapshot"), 400, {"query": query})
    assert (verb(name, "--query", "{").returncode, verb("nope").returncode) == (2, 1)
    assert worker.mapping(name)["state"] == "RUNNING"
