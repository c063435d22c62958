"""Parts stay exact through crashes, takeovers and slow stages."""

import json
import random
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import accumulate

import pytest
from confluent_kafka import Producer

from mongezium.stages import table
from tests.support.feeds import tripwire
from tests.support.parts import configure, offsets, part, produce, values

SUMS = {"$group": {"_id": "$shop", "total": {"$sum": "$price"}, "sales": {"$sum": 1}, "top": {"$max": "$price"}}}


def sales(count):
    dice = random.Random(7)
    return [{"shop": dice.randrange(5), "price": dice.randint(1, 99)} for _ in range(count)]


def assert_exact(rig, target, inputs):
    outputs = defaultdict(list)
    for each in values(rig, target, len(inputs)):
        outputs[each["_id"]].append(each)
    rig.db.sales.insert_many([dict(each) for each in inputs])
    for final in rig.db.sales.aggregate([SUMS]):
        prices = (each["price"] for each in inputs if each["shop"] == final["_id"])
        assert [each["total"] for each in outputs[final["_id"]]] == list(accumulate(prices))
        assert outputs[final["_id"]][-1] == final


@pytest.mark.slow
def test_running_sums_are_exact_through_sigkills(rig):
    source, target, inputs, dice = rig.topic("in"), rig.topic("out", 3), sales(600), random.Random(1)
    configure(rig, part("sums", source, target, [SUMS]))
    producer = Producer(rig.kafka_config | {"enable.idempotence": True, "linger.ms": 0})
    for start in range(0, len(inputs), 100):
        worker = rig.start()
        worker.wait_running()
        # Under a steady trickle the worker is nearly always inside a commit when the kill comes.
        last = dice.randrange(30, 100)
        for index, sale in enumerate(inputs[start : start + 100]):
            producer.produce(source, json.dumps(sale))
            if index < last:
                time.sleep(0.005)
            elif index == last:
                worker.kill()
    assert producer.flush(30) == 0
    rig.start()
    assert_exact(rig, target, inputs)


@pytest.mark.slow
def test_state_that_kafka_committed_and_mongodb_never_got_is_written_at_the_next_start(rig):
    source, target, inputs = rig.topic("in"), rig.topic("out"), sales(40)
    rig.db.create_collection("sums", validator={"never": True})
    configure(rig, part("sums", source, target, [{"$group": SUMS["$group"] | {"_collection": "sums"}}]))
    produce(rig, source, inputs[:20])
    worker = rig.start()
    worker.wait_state("FAILED")
    worker.kill()
    assert rig.records(target)
    assert rig.db.sums.count_documents({}) == 0
    rig.db.command("collMod", "sums", validator={})
    produce(rig, source, inputs[20:])
    rig.start()
    assert_exact(rig, target, inputs)


@pytest.mark.slow
def test_a_batch_that_is_run_ahead_is_no_part_of_the_commit_before_it(rig):
    source, target = rig.topic("in"), rig.topic("out")
    produce(rig, source, [{"n": n - 6500} for n in range(9000)])
    configure(rig, part("ahead", source, target, [{"$set": {"inverse": {"$divide": [1, "$n"]}}}]))
    rig.start(env=tripwire("dead_thread")).wait(60)
    assert 0 < len(rig.records(target)) < 6500
    worker = rig.start()
    worker.wait_state("FAILED")
    assert [each.key for each in rig.records(target)] == list(range(6500))
    assert offsets(worker, "ahead") == {0: 6500}


def test_no_stage_with_state_or_a_side_effect_is_run_ahead():
    pure = {name: stage for name in table._STAGES if (stage := table.stage_class(name)).pure}
    assert {"$match", "$set", "$unset"} <= set(pure)
    assert not [name for name, stage in pure.items() if stage.stateful or name in table.SIDE_EFFECTS]


def test_a_commit_that_kafka_refuses_leaves_no_state(rig):
    source, target, inputs = rig.topic("in"), rig.topic("out"), sales(20)
    configure(rig, part("sums", source, target, [SUMS]))
    worker = rig.start()
    worker.wait_running()
    # The worker learns that it is fenced only when it commits, after the stages have run.
    Producer(rig.kafka_config | {"transactional.id": f"{rig.name}.part:sums"}).init_transactions(30)
    produce(rig, source, inputs)
    assert_exact(rig, target, inputs)
    assert worker.mapping("sums")["feeds"][0]["errors"]


@pytest.mark.slow
def test_a_second_worker_takes_over_the_sums(rig):
    source, target, inputs = rig.topic("in"), rig.topic("out"), sales(200)
    configure(rig, part("sums", source, target, [SUMS]))
    workers = [rig.start(), rig.start()]
    produce(rig, source, inputs[:100])
    rig.wait_records(target, 100)
    for worker in workers:
        worker.wait_for(lambda status: len(status["workers"]) == 2 and status["mappings"][0]["state"] == "RUNNING")
    owner = rig.wait_until(lambda: next((each for each in workers if each.mapping("sums")["feeds"][0]["local"]), None))
    owner.kill()
    produce(rig, source, inputs[100:])
    assert_exact(rig, target, inputs)


@pytest.mark.slow
def test_a_delayed_message_outlives_a_sigkill_and_comes_once_and_not_early(rig):
    source, target = rig.topic("in"), rig.topic("out")
    configure(rig, part("later", source, None, [{"$delay": {"duration": "$wait", "topic": target}}]))
    worker = rig.start()
    worker.wait_running()
    due = time.time() + 8
    produce(rig, source, [{"wait": 8000}, {"wait": 10}], headers={"trace": b"t"})
    rig.wait_until(lambda: offsets(worker, "later") == {0: 2})
    rig.wait_records(target, 1)
    worker.kill()
    rig.start()
    records = rig.wait_records(target, 2)
    assert time.time() >= due
    assert [(each.key, each.headers) for each in records] == [(1, {"trace": b"t"}), (0, {"trace": b"t"})]


@pytest.mark.slow
def test_a_slow_stage_never_times_out_a_transaction(rig):
    calls = []

    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            calls.append(self.path)
            # Brokers look for expired transactions every 10 s.
            time.sleep(14)
            self.send_response(204)
            self.end_headers()

    source, target = rig.topic("in"), rig.topic("out")
    with HTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        call = {"$http": {"url": f"http://127.0.0.1:{server.server_port}/", "method": "GET"}}
        stream = {"producer": rig.kafka_config | {"transaction.timeout.ms": 3000}}
        configure(rig, part("slow", source, target, [call]), stream=stream)
        produce(rig, source, [{"n": 1}])
        worker = rig.start()
        assert values(rig, target, 1) == [{"n": 1}]
    assert (len(calls), worker.mapping("slow")["feeds"][0]["errors"]) == (1, {})
