"""On a worker's PYTHONPATH, this arms the failpoint for the fault that TRIPWIRE names."""

import os
import signal
import threading

from pymongo.errors import AutoReconnect

from mongezium.errors import TransientFault
from mongezium.failpoints import Failpoint, arm


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def end_thread():
    raise SystemExit


def lose_connection_over_deletes(chunk):
    if any(b"delete" in event for event in chunk.events):
        arm(Failpoint.CHUNK_HELD, lambda _: None)
        raise AutoReconnect("tripped")


def with_work_ahead(point, action):
    """At this point of the first large commit, act as soon as something after it has been encoded."""
    encoded, large = threading.Event(), []

    def act(*_):
        if large and large.pop():
            arm(Failpoint.BEFORE_COMMIT, lambda _: None)
            assert encoded.wait(20)
            action()

    def before_commit(sent):
        large.append(threading.current_thread().name == "commit")
        if point is Failpoint.BEFORE_COMMIT:
            act()

    arm(Failpoint.ENCODED_AHEAD, lambda batch: batch.events and encoded.set())
    arm(point, act)
    arm(Failpoint.BEFORE_COMMIT, before_commit)


def lose_kafka():
    raise TransientFault("kafka_unreachable", "Tripped with work ahead.", "None.")


match os.environ["TRIPWIRE"]:
    case "uncommitted":
        arm(Failpoint.BEFORE_COMMIT, lambda sent: any(len(records.keys) > 1 for records in sent) and kill())
    case "killed_ahead":
        with_work_ahead(Failpoint.BEFORE_COMMIT, kill)
    case "failed_ahead":
        with_work_ahead(Failpoint.BEFORE_COMMIT, lose_kafka)
    case "in_doubt_ahead":
        with_work_ahead(Failpoint.AFTER_COMMIT, lose_kafka)
    case "fragment":
        arm(Failpoint.FRAGMENT_READ, kill)
    case "held_deletes":
        arm(Failpoint.CHUNK_HELD, lose_connection_over_deletes)
    case "dead_thread":
        arm(Failpoint.AFTER_COMMIT, end_thread)
    case "unknown_error":
        arm(Failpoint.BEFORE_ENCODE, lambda: 1 / 0)
