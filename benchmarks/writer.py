"""Single inserts on a fixed schedule, each stamped with the time at which it is sent.

A driver would take a third of a core from what is measured, so this sends messages that were encoded beforehand.
"""

import random
import re
import socket
import struct
import sys
import time
from contextlib import ExitStack
from typing import BinaryIO

import bson

from benchmarks.workloads import order
from mongezium.sandbox.process import HOST

RATE = 1000
WRITE_CONCERN = "majority"
# As text, the stamp reads the same in BSON and in any format.
STAMP = re.compile(rb"sent@(\d+)@")
_BLANK = "sent@%020d@"
# They take turns, so a write delays another only if it takes this many milliseconds.
_CONNECTIONS = 200
# An OP_MSG with one section: its length, its id, the id that it answers, its code, its flags and the section's kind.
_HEADER = struct.Struct("<iiiiIB")
_OP_MSG = 2013


def _message(db: str, number: int, rng: random.Random) -> bytes:
    document = order(number, rng) | {"stamp": _BLANK % 0}
    body = bson.encode({"insert": "orders", "documents": [document], "writeConcern": {"w": WRITE_CONCERN}, "$db": db})
    return _HEADER.pack(_HEADER.size + len(body), number, 0, _OP_MSG, 0, 0) + body


def _await_reply(replies: BinaryIO) -> None:
    length = _HEADER.unpack(replies.read(_HEADER.size))[0]
    reply = bson.decode(replies.read(length - _HEADER.size))
    if reply.get("n") != 1:
        sys.exit(f"MongoDB refused a write: {reply}")


def write(port: int, db: str, total: int) -> None:
    rng, blank = random.Random(0), (_BLANK % 0).encode()
    messages = [_message(db, number, rng) for number in range(total)]
    with ExitStack() as stack:
        links = [stack.enter_context(socket.create_connection((HOST, port))) for _ in range(min(total, _CONNECTIONS))]
        replies = [stack.enter_context(link.makefile("rb")) for link in links]
        started = time.monotonic()
        for number, message in enumerate(messages):
            turn = number % len(links)
            if number >= len(links):
                _await_reply(replies[turn])
            if (wait := started + number / RATE - time.monotonic()) > 0:
                time.sleep(wait)
            links[turn].sendall(message.replace(blank, (_BLANK % time.monotonic_ns()).encode()))
        for each in replies:
            _await_reply(each)


if __name__ == "__main__":
    write(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
