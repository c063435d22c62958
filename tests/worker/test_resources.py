"""A worker's threads, descriptors and log stay bounded."""

import json
import resource
import socket
from contextlib import ExitStack

import psutil
import pytest

from tests.support.feeds import mapped, running

HALF_SENT = (
    b"",
    b"GET /status HTTP/1.1\r\nHost: local",
    b"POST /connectors HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{",
)


def connect(stack, worker):
    return stack.enter_context(socket.create_connection(("127.0.0.1", worker.port), timeout=60))


@pytest.mark.slow
def test_edits_of_a_kafka_setting_leave_no_threads_or_descriptors_behind(rig):
    orders, topic, mapping = mapped(rig)
    worker = running(rig, mapping)
    process = psutil.Process(worker.pid)

    def edit(number):
        rig.registry([mapping], stream={"producer": rig.kafka_config | {"linger.ms": number}})
        worker.wait_for(lambda status: status["registry"]["reloads"] == number)
        orders.insert_one({"_id": number})
        rig.wait_records(topic, number)
        return process.num_threads(), process.num_fds()

    threads, descriptors = edit(1)
    for number in range(2, 8):
        edit(number)
    rig.wait_until(
        lambda: process.num_threads() <= threads + 5 and process.num_fds() <= descriptors + 8,
        30,
        lambda: f"{threads} threads and {descriptors} descriptors, not {process.num_threads()} and {process.num_fds()}",
    )


@pytest.mark.slow
@pytest.mark.long
def test_fifty_connectors_to_one_mongodb_share_their_threads_and_descriptors(rig):
    rig.registry([], createTopics=True)
    worker = rig.start()
    worker.get("/connectors").raise_for_status()
    for number in range(50):
        db = f"{rig.name}_{number}"
        rig.client[db].orders.insert_one({})
        config = {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": rig.mongo_uri,
            "topic.prefix": f"{rig.name}.{number}",
            "database.include.list": db,
        }
        worker.http.put(f"/connectors/tenant-{number}/config", json=config).raise_for_status()
    worker.wait_for(
        lambda status: sum(feed["state"] == "RUNNING" for each in status["mappings"] for feed in each["feeds"]) == 50
    )
    process = psutil.Process(worker.pid)
    rig.wait_until(
        lambda: process.num_threads() <= 50 and process.num_fds() <= 128,
        60,
        lambda: f"fewer than {process.num_threads()} threads and {process.num_fds()} descriptors",
    )


@pytest.mark.slow
def test_half_sent_requests_are_limited_and_closed_and_lock_nobody_out(rig):
    worker = running(rig, mapped(rig)[2])
    process = psutil.Process(worker.pid)
    descriptors = process.num_fds()
    with ExitStack() as stack:
        clients = []
        for number in range(300):
            clients.append(connect(stack, worker))
            clients[-1].sendall(HALF_SENT[number % 3])
        probe = connect(stack, worker)
        probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert probe.recv(100).startswith(b"HTTP/1.1 200")
        assert process.num_fds() < descriptors + 200
        for client in clients:
            try:
                assert client.recv(100) == b""
            except ConnectionResetError:
                continue


def test_running_out_of_descriptors_is_logged_once_with_its_cure_and_passes(rig):
    orders, topic, mapping = mapped(rig)
    worker = running(rig, mapping)
    process, logged = psutil.Process(worker.pid), len(worker.log)
    limits = process.rlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        for _ in range(20):
            connect(stack, worker)
        rig.wait_until(lambda: "Too many open files" in worker.log)
        process.rlimit(resource.RLIMIT_NOFILE, limits)
    orders.insert_one({"_id": 1})
    rig.assert_mirrors(orders, topic)
    worker.wait_running()
    (line,) = [json.loads(each) for each in worker.log[logged:].splitlines() if "Too many open files" in each]
    assert line["code"] == "out_of_files"
    assert "ulimit -n" in line["message"]
    assert "traceback" not in line
