"""Forwards each record of the delay topic, once it is due, to the topic that its header names."""

from confluent_kafka import Message

from mongezium.delivery.destinations import Destinations
from mongezium.errors import Fault
from mongezium.kafka.reader import headers_of
from mongezium.state.delays import DELAY_HEADERS, DELAY_VERSION, DUE_HEADER, TOPIC_HEADER, VERSION_HEADER
from mongezium.streams.input import written_at
from mongezium.streams.spec import RELAY
from mongezium.streams.work import BATCH_LIMIT, Output, Product, place_of, record_of


def due_at(message: Message) -> float:
    """A record that does not say is due at once, to be refused."""
    return _stated_due(message) or written_at(message)


def _stated_due(message: Message) -> float | None:
    headers = dict(headers_of(message))
    due = headers.get(DUE_HEADER) or b""
    return int(due) / 1000 if due.isdigit() and headers.get(VERSION_HEADER) == DELAY_VERSION else None


class Relay:
    batch_limit = BATCH_LIMIT
    pure = False

    def __init__(self, destinations: Destinations) -> None:
        self._destinations = destinations

    def run(self, messages: list[Message]) -> Product:
        product = Product()
        for origin, message in enumerate(messages):
            record = record_of(message, origin)
            topic = (dict(record.headers).get(TOPIC_HEADER) or b"").decode(errors="replace")
            own = tuple(each for each in record.headers if each[0] not in DELAY_HEADERS)
            record = record._replace(headers=own)
            if not topic or _stated_due(message) is None:
                cause = f"The record at {place_of(message)} was not written by this release's $delay."
                cure = f"Run the release that wrote it, or stop {RELAY} and set its offset past the record."
                product.halt_at(origin, Fault("delay_unreadable", cause, cure))
            elif fault := self._destinations.fault_for(topic, record):
                product.halt_at(origin, Fault(fault.code, f"{fault.cause} It is for {place_of(message)}.", fault.cure))
            if product.halt:
                break
            product.outputs.append(Output(RELAY, topic, record))
        return product

    def committed(self) -> None:
        pass
