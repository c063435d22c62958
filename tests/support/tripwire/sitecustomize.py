"""On a worker's PYTHONPATH, this makes something go wrong at the exact point that TRIPWIRE names."""

import os
import signal

from mongezium.kafka.writer import Writer
from mongezium.runtime.publisher import Publisher
from mongezium.source.fragments import Reassembler


def after(owner, name, action):
    original = getattr(owner, name)

    def wrapped(self, *arguments):
        result = original(self, *arguments)
        action(self, *arguments)
        return result

    setattr(owner, name, wrapped)


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def end_thread(*_):
    raise SystemExit


match os.environ["TRIPWIRE"]:
    case "uncommitted":
        after(Writer, "_produce", lambda _, records, *__: len(records.keys) > 1 and after(Writer, "_flush", kill))
    case "fragment":
        after(Reassembler, "_add", kill)
    case "dead_thread":
        after(Publisher, "_commit", end_thread)
    case "unknown_error":
        after(Publisher, "_verify", lambda *_: 1 / 0)
