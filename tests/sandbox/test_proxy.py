import socket
import time
from contextlib import contextmanager
from random import Random
from threading import Event
from types import SimpleNamespace

from mongezium.sandbox import Proxy, proxy
from mongezium.sandbox.process import HOST


@contextmanager
def ends(delay):
    with socket.create_server((HOST, 0)) as listener, Proxy(listener.getsockname()[1], delay) as relay:
        listener.settimeout(30)
        with socket.create_connection((HOST, relay.port), 30) as client, listener.accept()[0] as server:
            server.settimeout(30)
            yield client, server


def test_nothing_arrives_before_its_delay_in_either_direction():
    with ends(0.05) as (client, server):
        for sender, receiver in ((client, server), (server, client)):
            sent = time.monotonic()
            sender.sendall(b"x")
            assert receiver.recv(1) == b"x"
            assert time.monotonic() >= sent + 0.05


def test_a_delay_holds_up_no_sender_and_a_close_comes_after_the_last_byte(monkeypatch):
    data = Random(0).randbytes(16 << 20)
    # The delay ends only once everything is sent, which is more than the sockets' buffers hold.
    sent = Event()
    monkeypatch.setattr(proxy, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: sent.wait(60)))
    monkeypatch.setattr(proxy, "_DELAYED_CHUNKS", len(data))
    with ends(60) as (client, server), server.makefile("rb") as received:
        client.sendall(data)
        client.close()
        sent.set()
        assert received.read() == data
