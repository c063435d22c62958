"""Mappings that meet: on one collection and topic, on one topic's name, or on one connector's name."""

import json
import subprocess
import sys

import pytest

from tests.api.connect import CLASS, call, config, path, start
from tests.cli.test_check import check, codes

DOCUMENT = {"name": "Ann", "ssn": "secret-1", "card": {"brand": "visa", "number": "secret-2"}, "public": True}
UNSET = [{"$unset": "after.ssn"}]


def feeds(worker, name):
    return {feed["namespace"].partition(".")[2]: feed["state"] for feed in worker.mapping(name)["feeds"]}


def warned(worker, *words):
    return any(all(word in warning for word in words) for warning in worker.status()["warnings"])


def test_what_any_overlapping_mapping_hides_is_never_sent(rig):
    def pattern(case, name, rest, **options):
        entry = {"name": f"{case}-{name}", "namespacePattern": rf"{rig.name}\.{case}{rest}"}
        return entry | {"topic": "{db}.{collection}"} | options

    def named(case, **options):
        return {"name": f"{case}-named", "namespace": f"{rig.name}.{case}1", "topic": "{db}.{collection}"} | options

    hidden = {"exclude": ["ssn"], "mask": ["card.number"]}
    mappings = [
        *(pattern("a", "all", ".*"), pattern("a", "narrow", "1", fields=hidden, filter={"public": True})),
        *(pattern("b", "all", ".*", fields=hidden, filter={"public": True}), named("b", filter={"name": "Ann"})),
        pattern("c", "all", ".*", fields={"include": ["name", "card", "ssn"]}),
        pattern("c", "narrow", "1", fields={"include": ["card.brand", "ssn", "public"]}),
        pattern("c", "third", "[1]", fields={"exclude": ["ssn", "public.x"]}, filter={"public": True}),
        *(pattern("d", "all", ".*"), pattern("d", "piped", "1", pipeline=UNSET)),
        pattern("e", "all", ".*"),
    ]
    worker = start(rig, mappings)
    made = {"connector.class": CLASS, "namespacePattern": rf"{rig.name}\.e1", "topic": "{db}.{collection}"}
    made |= {"fields": json.dumps(hidden), "filter": '{"public": true}'}
    call(worker, "POST", "/connectors", 201, {"name": "e-http", "config": made, "initial_state": "PAUSED"})
    names = ["a1", "b1", "c1", "d1", "e1"]
    for name in [*names, "a2"]:
        rig.db[name].insert_many([DOCUMENT | {"_id": 0, "public": False}, DOCUMENT | {"_id": 1}])
    masked = {"name": "Ann", "card": {"brand": "visa", "number": "***"}, "public": True}
    expected = {"a1": masked, "b1": masked, "c1": {"card": {"brand": "visa"}}, "e1": masked}
    rig.wait_until(lambda: len(feeds(worker, "a-all")) == 2 and feeds(worker, "e-all"))
    for name in ("a-all", "b-named", "c-all", "e-all"):
        worker.wait_running(name)
    for name, document in expected.items():
        rig.db[name].insert_many([DOCUMENT | {"_id": 2, "public": False}, DOCUMENT | {"_id": 3}])
        records = rig.wait_records(f"{rig.name}.{name}", 2)
        sent = sorted((each.value["after"] for each in records), key=lambda each: each["_id"])
        assert sent == [document | {"_id": 1}, document | {"_id": 3}], name
    rig.assert_mirrors("a2", f"{rig.name}.a2")
    assert (worker.mapping("d-all")["error"]["code"], feeds(worker, "d-all")) == ("overlap_conflict", {})
    for shadowed, owner in [("a-narrow", "a-all"), ("b-all", "b-named"), ("e-http", "e-all")]:
        assert warned(worker, f"{shadowed}: ", owner, "shadowed")
    findings = check(rig)[1]
    assert codes(findings, "failed") == {("pattern", "d-all"): "overlap_conflict"}
    shadowed = {name for (_, name), code in codes(findings, "warning").items() if code == "mapping_shadowed"}
    assert shadowed == {"a-narrow", "b-all", "c-narrow", "c-third", "e-http"}


def test_an_overlap_that_hides_nothing_more_leaves_the_records_as_they_are(rig):
    users = rig.db.create_collection("users")
    own = {"name": "users", "namespace": users.full_name, "topic": users.full_name}
    own |= {"fields": {"exclude": ["ssn", "card"]}, "filter": {"public": True, "name": "Ann"}}
    worker = start(rig, [own])
    revision = worker.wait_running()["mappings"][0]["feeds"][0]["revision"]
    rest = {"name": "rest", "namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}"}
    rest |= {"fields": {"exclude": ["ssn"], "mask": ["card.number"]}, "filter": {"public": True}}
    rig.registry([rest, own], createTopics=True)
    rig.wait_until(lambda: warned(worker, "rest: ", "shadowed"))
    [feed] = worker.mapping("users")["feeds"]
    assert (feed["revision"], feed["state"], feed["notes"]) == (revision, "RUNNING", [])


@pytest.mark.slow
def test_of_two_collections_that_collide_only_the_newcomer_waits_on_any_worker(rig):
    # The newcomer's name sorts first.
    running, topic = rig.db.create_collection("a_b"), f"{rig.name}.a_b"
    first = start(rig, [{"name": "all", "namespacePattern": rf"{rig.name}\..*", "topic": "{db}.{collection}"}])
    rig.wait_until(lambda: feeds(first, "all") == {"a_b": "RUNNING"})
    rig.db["a b"].insert_one({"_id": "newcomer"})

    def only_the_newcomer_waits(worker):
        rig.wait_until(lambda: "a b" in (worker.mapping("all")["error"] or {}).get("cause", ""))
        rig.wait_until(lambda: feeds(worker, "all") == {"a_b": "RUNNING"}, 60, lambda: worker.mapping("all"))
        assert worker.mapping("all")["error"]["code"] == "topic_collision"
        running.insert_one({})
        rig.assert_mirrors(running, topic)

    only_the_newcomer_waits(first)
    first.kill()
    only_the_newcomer_waits(first := rig.start())
    only_the_newcomer_waits(second := rig.start())
    first.terminate()
    only_the_newcomer_waits(second)
    command = [sys.executable, "-m", "mongezium", "verify", rig.registry_path, "--json"]
    report = subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    assert f'"namespace": "{running.full_name}"' in report and "collide" in report
    assert len(rig.records(topic)) == 4


def test_the_filter_of_a_connector_that_was_moved_into_the_registry_no_longer_applies(rig):
    worker, topic = start(rig), f"{rig.name}.orders"
    call(worker, "PUT", path("old", "/config"), 201, config(rig, "orders", filter='{"region": "eu"}'))
    worker.wait_running()
    rig.registry([{"name": "orders", "namespace": topic, "topic": topic}], createTopics=True)
    rig.wait_until(lambda: worker.mapping("orders"))
    worker.wait_running("orders")
    rig.db.orders.insert_many([{"_id": 1, "region": "us"}, {"_id": 2, "region": "eu"}])
    rig.assert_mirrors("orders", topic, timeout=30)
    worker.wait_state("STOPPED", "old")


@pytest.mark.slow
def test_a_connector_that_was_moved_into_the_registry_stays_stopped_once_the_mapping_is_removed(rig):
    worker, names = start(rig), ["same", "renamed", "deleted"]
    for name in names:
        call(worker, "PUT", path(name, "/config"), 201, config(rig, name))
    worker.wait_running()
    mappings = [{"name": name, "namespace": f"{rig.name}.{name}", "topic": f"{rig.name}.{name}"} for name in names]
    del mappings[1]["name"]
    rig.registry(mappings, createTopics=True)
    rig.wait_until(lambda: all(warned(worker, f"{name}: ", "hidden") for name in names), 30, "three hidden connectors")
    call(worker, "DELETE", path("deleted"), 409)
    call(worker, "DELETE", path("deleted", "?hidden=true"), 204)
    call(worker, "DELETE", path("deleted", "?hidden=true"), 404)
    # This is for the mapping, which has the name for now.
    call(worker, "PUT", path("same", "/resume"), 202)
    for name in ("same", "deleted"):
        worker.wait_running(name)
    rig.registry([], createTopics=True)
    for restart in (True, False):
        status = worker.wait_state("STOPPED")
        assert sorted(each["name"] for each in status["mappings"]) == ["renamed", "same"]
        assert call(worker, "GET", path("same", "/status"), 200)["connector"]["state"] == "STOPPED"
        assert warned(worker, "same: ", "stays stopped")
        if restart:
            worker.terminate()
            for name in names:
                rig.db[name].insert_one({})
            worker = rig.start()
    call(worker, "PUT", path("same", "/resume"), 202)
    rig.assert_mirrors("same", f"{rig.name}.same")
    assert rig.records(f"{rig.name}.renamed") == []
    assert not warned(worker, "same: ")
