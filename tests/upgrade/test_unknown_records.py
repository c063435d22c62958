"""What a later release, or a stray producer, writes to the control topic."""

import json

import pytest

from tests.support.feeds import mapped, ops, produce, running, wait_feed

UNREADABLE = [b'{"v":2,"level":"DEBUG"}', b'{"v":1}', b"\xff"]


def assert_obeys(rig, worker, orders, topic):
    """An order is answered only once the worker has read it back, and so all that came before it."""
    worker.http.put("/connectors/orders/pause").raise_for_status()
    worker.wait_state("PAUSED")
    orders.insert_one({})
    worker.http.put("/connectors/orders/resume").raise_for_status()
    assert ops(rig.wait_records(topic, 1)) == "c"
    assert worker.get("/healthz").is_success and "Traceback" not in worker.log


def test_a_report_that_cannot_be_read_is_a_warning_and_the_worker_goes_on(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    worker = running(rig, mapping)

    def warned():
        reports = ({"key": f"worker/later-{n}", "value": each} for n, each in enumerate(UNREADABLE))
        produce(rig, f"{rig.name}.control", *reports)
        warnings = worker.get("/status").raise_for_status().json()["warnings"]
        return all(any(f"later-{n}" in each for each in warnings) for n in range(len(UNREADABLE)))

    rig.wait_until(warned, what="a warning for each report")
    assert_obeys(rig, worker, orders, topic)
    assert worker.log.count("later-0") == 1


def test_a_log_level_that_cannot_be_read_holds_up_no_later_order(rig):
    orders, topic, mapping = mapped(rig, snapshot="never")
    worker = running(rig, mapping)
    notes = [*UNREADABLE, b'{"v":1,"level":"LOUD"}']
    produce(rig, f"{rig.name}.control", *({"key": "logger/root", "value": each} for each in notes))
    produce(rig, f"{rig.name}.control", {"key": "later-kind/orders", "value": b'{"v":2}'})
    assert_obeys(rig, worker, orders, topic)
    assert sum(json.loads(line).get("code") == "state_version" for line in worker.log.splitlines()) == len(notes)


@pytest.mark.parametrize("order", [b'{"v":2,"state":"PAUSED"}', b'{"v":1}'])
def test_an_order_that_cannot_be_read_is_an_error_in_status_until_it_is_replaced(rig, order):
    orders, topic, mapping = mapped(rig, snapshot="never")
    running(rig, mapping).kill()
    produce(rig, f"{rig.name}.control", {"key": "target/orders", "value": order})
    worker = rig.start()
    wait_feed(worker, lambda feed: (feed["error"] or {}).get("code") == "state_version")
    produce(rig, f"{rig.name}.control", {"key": "target/orders", "value": None})
    worker.wait_running()
    assert_obeys(rig, worker, orders, topic)
