"""On a worker's PYTHONPATH, this sends it SIGKILL once Kafka has records that are not yet committed."""

import os
import signal

from mongezium.kafka.writer import Writer

_produce, _flush = Writer._produce, Writer._flush


def produce(writer, records, which, waiting):
    writer.tripped = getattr(writer, "tripped", False) or len(records.keys) > 1
    _produce(writer, records, which, waiting)


def flush(writer, waiting):
    _flush(writer, waiting)
    if getattr(writer, "tripped", False):
        os.kill(os.getpid(), signal.SIGKILL)


Writer._produce, Writer._flush = produce, flush
