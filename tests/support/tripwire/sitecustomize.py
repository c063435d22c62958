"""On a worker's PYTHONPATH, this arms the failpoint for the fault that TRIPWIRE names."""

import os
import signal

from pymongo.errors import AutoReconnect

from mongezium.failpoints import Failpoint, arm


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def end_thread():
    raise SystemExit


def lose_connection_over_deletes(chunk):
    if any(b"delete" in event for event in chunk.events):
        arm(Failpoint.CHUNK_HELD, lambda _: None)
        raise AutoReconnect("tripped")


match os.environ["TRIPWIRE"]:
    case "uncommitted":
        arm(Failpoint.BEFORE_COMMIT, lambda sent: any(len(records.keys) > 1 for records in sent) and kill())
    case "fragment":
        arm(Failpoint.FRAGMENT_READ, kill)
    case "held_deletes":
        arm(Failpoint.CHUNK_HELD, lose_connection_over_deletes)
    case "dead_thread":
        arm(Failpoint.AFTER_COMMIT, end_thread)
    case "unknown_error":
        arm(Failpoint.BEFORE_ENCODE, lambda: 1 / 0)
