"""Runs a batch through a task's parts, and applies each one's `onError`."""

from collections.abc import Callable
from contextlib import ExitStack
from operator import attrgetter

from confluent_kafka import Message

from mongezium.delivery.destinations import Destinations
from mongezium.delivery.record import Record
from mongezium.errors import Fault, Halted
from mongezium.errors.redaction import redact
from mongezium.kafka.cluster import Cluster
from mongezium.mongo.connection import Connections
from mongezium.registry.parts import Part
from mongezium.stages.aggregating.store import Store
from mongezium.stages.environment import make_environment, stage_database
from mongezium.stages.pipeline import Pipeline, Rejection
from mongezium.state.changelog import Changelog
from mongezium.streams.spec import StreamSpec
from mongezium.streams.work import BATCH_LIMIT, Output, Product, place_of, record_of

_WAYS_ON = "Then restart the part. To go on without this message, set `onError: dead_letter`."


class Parts:
    def __init__(
        self,
        spec: StreamSpec,
        cluster: Cluster,
        destinations: Destinations,
        waiting: Callable[[Fault | None], None],
        cleanup: ExitStack,
    ) -> None:
        """The last writer must be fenced first, since this completes its last commit."""
        registry, connections = spec.registry, Connections()
        cleanup.callback(connections.keep_only, set())
        self._parts = spec.parts
        self._gathers = any(each.pipeline and "$per" in each.pipeline.names for each in spec.parts)
        self._destinations = destinations
        self._changelog = Changelog(cluster, spec.name)
        self._store: Store | None = None
        self._touched: list[bytes] = []
        self._pipelines: dict[str, Pipeline] = {}
        for part in spec.parts:
            self._pipelines[part.name] = pipeline = Pipeline(part.pipeline, registry.name, part.name)
            cleanup.callback(pipeline.close)
        self.batch_limit = min(each.batch_limit or BATCH_LIMIT for each in self._pipelines.values())
        self.pure = all(each.pure for each in self._pipelines.values())
        if any(part.pipeline for part in spec.parts):
            store = Store(stage_database(registry, connections))
            if spec.stateful:
                self._store, self._touched = store, self._changelog.last()
                self.committed()
            environment = make_environment(registry, connections, cluster, waiting, store.state)
            for pipeline in self._pipelines.values():
                pipeline.open(environment)

    def run(self, messages: list[Message]) -> Product:
        product = self._attempt(messages)
        if not any(each.sums_up for each in self._pipelines.values()):
            return product
        halt = product.halt
        # The state holds the whole batch, so it is made again of just what can be committed.
        while product.halt:
            if self._store:
                self._store.discard()
            halt = product.halt
            product = self._attempt(messages[: halt.origin]) if halt.origin > 0 else Product()
        self._touched = self._store.touched() if self._store else []
        return Product(product.outputs, halt, self._changelog.next(self._touched) if self._touched else None)

    def committed(self) -> None:
        if self._store and self._touched:
            self._store.apply(self._changelog.number, self._touched)
            self._touched = []

    def _attempt(self, messages: list[Message]) -> Product:
        product = Product()
        streams: dict[str | None, list[Record]] = {None: [record_of(each, at) for at, each in enumerate(messages)]}
        for part in self._parts:
            inputs = streams[part.from_stream]
            if product.halt:
                inputs = [each for each in inputs if each.origin < product.halt.origin]
            outcome = self._pipelines[part.name].run(inputs, halting=part.on_error == "fail")
            streams[part.name] = outcome.outputs
            sent = [(part.to_topic, each) for each in outcome.outputs] if part.to_topic else []
            for topic, record in (*sent, *outcome.sent):
                if fault := self._destinations.fault_for(topic, record):
                    named = Fault(fault.code, f"{part.name}: {fault.cause}", fault.cure)
                    outcome.rejected.append(Rejection(record, named))
                else:
                    product.outputs.append(Output(part.name, topic, record))
            for rejection in outcome.rejected:
                self._reject(part, rejection, messages, product)
        halt = product.halt
        kept = [each for each in product.outputs if each.record.origin < halt.origin] if halt else product.outputs
        return Product(sorted(kept, key=attrgetter("record.origin")), halt)

    def _reject(self, part: Part, rejection: Rejection, messages: list[Message], product: Product) -> None:
        record, fault = rejection
        source = messages[record.origin] if record.origin >= 0 else None
        cause = fault.cause if source is None else f"{fault.cause} It comes from {place_of(source)}."
        if part.on_error == "fail" or not part.dead_letter_topic:
            product.halt_at(record.origin, Halted(fault.code, cause, f"{fault.cure} {_WAYS_ON}"))
            return
        reason = {"error.code": fault.code, "error.cause": redact(fault.cause), "part": part.name}
        candidates = [record]
        if source is not None:
            reason |= {"source": f"{source.topic()}:{source.partition()}:{source.offset()}"}
        # What a stage has made too large may be so for this topic too. But no one input stands for an array of `$per`.
        if source is not None and not self._gathers:
            candidates.append(record_of(source, record.origin))
        headers = tuple((f"mongezium.{name}", text.encode()) for name, text in reason.items())
        obstacle = fault
        for each in candidates:
            letter = each._replace(headers=each.headers + headers, partition=None)
            if (found := self._destinations.fault_for(part.dead_letter_topic, letter)) is None:
                product.outputs.append(Output(part.name, part.dead_letter_topic, letter, fault))
                return
            obstacle = found
        cause = f"{cause} It cannot be a dead letter either: {obstacle.cause}"
        product.halt_at(record.origin, Halted(obstacle.code, cause, f"{obstacle.cure} Then restart the part."))
