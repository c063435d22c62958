"""Moves a connector from Kafka Connect to a worker, or back.

Nothing is stored about a switch. Each run finds out from the two connectors how far an earlier one came. An offset
only ever moves forward, and a connector is started only once the other has stopped and has handed over.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from mongezium.connect import CLASS, Config
from mongezium.connect.offsets import Dialect, Json, Offset, is_inside_snapshot, offset_of
from mongezium.connect.plugin import VERSION
from mongezium.errors import Fault, InvalidRequest
from mongezium.migrate.changes import Changes, changed
from mongezium.migrate.new import NewConnector
from mongezium.migrate.old import OldConnector
from mongezium.migrate.report import Report
from mongezium.position import Token, iso, seconds_of

_FORCE = "To go on regardless, add --force."
# The proof has been made, or waived, and making it again would only lengthen the pause.
_UNCHECKED = "?force=true"


@dataclass
class Switch:
    old: OldConnector
    new: NewConnector
    # Properties for the worker alone.
    changes: Changes
    force: bool
    say: Callable[[str], None]
    show: Callable[[Report], None]

    def prove(self) -> tuple[Config, Report]:
        """Returns the config for the worker. Raises a `Fault` if the switch must not be made."""
        self.old.require()
        self.new.require_worker()
        config = changed(self.old.versioned_config(), self.changes)
        kind = config.get(CLASS, "").rpartition(".")[2]
        self.say(f"{self.old.name} on {self.old.url} is {kind} {config.get(VERSION, 'of an unknown version')}.")
        if not ((dialect := Dialect(config)).is_debezium or dialect.is_mongo_kafka):
            cause = f"Connector {self.old.name} is neither Debezium's MongoDB connector nor MongoDB's source connector."
            raise Fault("migrate_no_connector", cause, "Name one that is.")
        self._require_one_cluster()
        report = self.new.compare(config, self.old.topics(config))
        if VERSION not in config:
            report.unproven.append(f"The plugin's version is not known. Name it with --set {VERSION}=VERSION.")
        self.show(report)
        if report.moves and not self.force:
            cure = "Correct the config for the worker with --set NAME=VALUE, such as its `key.converter`."
            cause = "Keys or partitions would change, which cannot be undone."
            raise Fault("migrate_keys_differ", cause, f"{cure} {_FORCE}")
        if report.proves_nothing and not self.force:
            cause = "Not one of the topics' keys could be made again, so the switch is not proven."
            raise Fault("migrate_unproven", cause, f"Change a document, and run this again. {_FORCE}")
        config = changed(config, report.learned)
        if not (report.has_records or config.get("key.converter", "").strip() or self.force):
            cause = "The config names no `key.converter`, and no record shows which one Kafka Connect uses."
            cure = "Copy it and its options from that worker's properties with --set, or change a document first."
            raise Fault("migrate_unproven", cause, f"{cure} {_FORCE}")
        # An old Kafka Connect is found out here, before anything is changed.
        self.old.offsets()
        return config, report

    def forward(self) -> None:
        before = self.old.require()
        self.new.require_worker()
        if (ours := self.new.status()) and ours.connector.state != "STOPPED" and not self._finishes_stopping():
            self._finish(before.is_stopped, ours.connector.state)
            return
        was_stopped = before.connector.state == "STOPPED"
        try:
            config, report = self.prove()
            self._await_snapshot(Dialect(config), report.partition, was_stopped)
            self.new.store_stopped(config)
        except Fault:
            if was_stopped:
                self.say("The old connector is stopped. To resume it, run this command with --back.")
            raise
        with self._undone_by(lambda: self._resume_old(paused=before.connector.state == "PAUSED")):
            self.say("Stopping the old connector.")
            self.old.stop()
            self._hand_over(Dialect(config), report, was_stopped)
            self.say("Starting the new connector.")
            counts = self.new.record_counts()
            self.new.resume()
            self._watch(counts)

    def back(self) -> None:
        status = self.old.require()
        self.new.require_worker()
        ours = self.new.status()
        was_stopped = status.connector.state == "STOPPED"
        if was_stopped:
            self._require_no_snapshot()
        with self._undone_by(self._resume_new) if was_stopped else nullcontext():
            if ours:
                self.say("Stopping the new connector.")
                self.new.stop()
            if was_stopped:
                # One may have begun meanwhile, for a new collection.
                self._require_no_snapshot()
                self.old.stop()
                self._hand_back()
            self.say("Starting the old connector.")
            self.old.resume()
            self.old.await_running()
        self.say(f"Done: {self.old.name} runs on Kafka Connect." + " The worker keeps it, stopped." * bool(ours))

    def _require_no_snapshot(self) -> None:
        if not self.force and self.new.in_snapshot():
            cause = f"Connector {self.new.name} is inside a snapshot, whose remaining documents would never be sent."
            raise Fault("migrate_in_snapshot", cause, f"Let it run on the worker until that has finished. {_FORCE}")

    def _finishes_stopping(self) -> bool:
        """Ours shows as UNASSIGNED from the request to stop until it is at rest."""
        if stopping := bool((status := self.new.status()) and status.connector.state == "UNASSIGNED"):
            self.new.stop()
        return stopping

    def _finish(self, old_is_stopped: bool, state: str) -> None:
        if not old_is_stopped:
            cause = f"Connector {self.new.name} is stopped neither on Kafka Connect nor on the worker."
            raise Fault("migrate_both_run", cause, "Run this command with --back, which stops the worker's, and again.")
        self.say("The new connector has been started already, so nothing is compared or handed over.")
        if state == "PAUSED":
            self.say(f"Done: {self.new.name} is paused on the worker.")
            return
        with self._undone_by(lambda: self._resume_old(paused=False)):
            self._watch(self.new.record_counts())

    def _require_one_cluster(self) -> None:
        theirs, ours = (each.about().get("kafka_cluster_id") for each in (self.old, self.new))
        if theirs and ours and theirs != ours and not self.force:
            cause = f"Kafka Connect uses the Kafka cluster {theirs}, and the worker uses {ours}."
            raise Fault("migrate_other_cluster", cause, f"Give the worker the brokers that have the topics. {_FORCE}")

    def _await_snapshot(self, dialect: Dialect, partition: Json | None, stopped: bool) -> None:
        """Stopping the old connector inside a snapshot would make it begin that again."""

        def unfinished() -> list[Json]:
            offsets = (offset for _, offset in self.old.offsets_in_use(dialect, partition))
            return [each for each in offsets if each and is_inside_snapshot(each)]

        if not (found := unfinished()) or self.force:
            return None
        cause = f"The offset of connector {self.old.name} is from inside a snapshot."
        cure = "Let it finish. To have the worker take a snapshot of its own instead, add --force."
        if dialect.may_have_finished(found[0]):
            cause += " This version says so until the first change after its copy."
            cure = "Once the copy is complete, change any of its documents. To copy them all again, add --force."
        if not stopped:
            self.say(f"{cause} Waiting for a later one, which Kafka Connect stores once a minute by default.")
            try:
                return self.old.wait_for(lambda: not unfinished(), "is still inside a snapshot")
            except Fault as fault:
                if fault.code != "migrate_timeout":
                    raise
        raise Fault("migrate_in_snapshot", cause, cure)

    def _hand_over(self, dialect: Dialect, report: Report, was_stopped: bool) -> None:
        offsets = self.old.offsets_in_use(dialect, report.partition)
        in_snapshot = any(offset and is_inside_snapshot(offset) for _, offset in offsets)
        if in_snapshot and not self.force:
            cause = f"Connector {self.old.name} has stopped inside a snapshot."
            raise Fault("migrate_in_snapshot", cause, "Let it finish, and run this command again.")
        theirs, ours = None if in_snapshot else _token(dialect, offsets), self._our_token()
        if was_stopped and ours and (theirs is None or ours.data > theirs.data):
            self.say(f"The new connector has run since, and keeps its own offset, at {_time(ours)}.")
        elif report.partition is None:
            self.say("The connector has no collection yet, so there is no offset to hand over.")
        elif theirs:
            self.new.set_offsets([(report.partition, offset_of(theirs))], _UNCHECKED)
            self.say(f"Handed over the offset, at {_time(theirs)}.")
        elif self.force or not (report.has_records or (was_stopped and report.start)):
            self.new.set_offsets([(report.partition, None if in_snapshot else report.start)], _UNCHECKED)
            self.say("The old connector has no offset to go on from, so the new one starts as its config says.")
        else:
            cause = f"Connector {self.old.name} has stored no offset, so where it stopped is not known."
            raise Fault("migrate_offset", cause, f"Change a document while it runs, and run this again. {_FORCE}")

    def _hand_back(self) -> None:
        if not (self.new.status() and (ours := self._our_token())):
            return
        config, offsets = changed(self.old.versioned_config(), self.changes), self.new.offsets()
        dialect = Dialect(config)
        stored = self.old.offsets_in_use(dialect, {name: each for name, each in offsets[0][0].items() if name != "rs"})
        finished = not any(offset and is_inside_snapshot(offset) for _, offset in stored)
        if finished and (theirs := _token(dialect, stored)) and theirs.data >= ours.data:
            return
        partitions = [partition for partition, _ in stored or offsets]
        if dialect.names_replica_sets and dialect.reads_each_shard:
            # A shard that had sent nothing has no offset there, and may have had changes since.
            partitions += [each for each, _ in offsets if "rs" in each and each not in partitions]
        self.old.set_offsets(dialect.offsets_at(ours, partitions))
        self.say(f"Handed back the offset, at {_time(ours)}.")

    def _our_token(self) -> Token | None:
        return _token(Dialect({}), self.new.offsets())

    def _watch(self, counts: dict[str, int]) -> None:
        if count := self.new.await_records(counts):
            self.say(f"Records have arrived: {count:,} so far.")
        else:
            self.say("No record has arrived yet: the connector runs, and has met no change.")
        self.say(f"Done: {self.new.name} runs on the worker. Kafka Connect keeps it, stopped, for --back.")

    def _resume_old(self, paused: bool) -> None:
        try:
            if not ((status := self.new.status()) and status.is_stopped):
                self.new.stop()
                if not self.new.in_snapshot():
                    self._hand_back()
        except Fault as fault:
            self.say(f"{fault.cause} Make sure that {self.new.name} is stopped on the worker: --back does that.")
        (self.old.pause if paused else self.old.resume)()
        self.say(f"The old connector is {'paused again' if paused else 'resumed'}.")

    def _resume_new(self) -> None:
        # Without an offset it has never taken over, and would begin as a new connector does.
        if self.new.status() and self._our_token():
            self.old.stop()
            self.new.resume()
            self.say("The new connector is resumed.")

    @contextmanager
    def _undone_by(self, undo: Callable[[], None]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            try:
                undo()
            except Fault as fault:
                self.say(f"That could not be undone, and it may be that neither connector runs. {fault.cause}")
                self.say("Run this command again, with or without --back.")
            raise


def _token(dialect: Dialect, offsets: list[Offset]) -> Token | None:
    try:
        return dialect.token_in(offsets)
    except InvalidRequest as error:
        raise Fault("migrate_offset", "The connector's offset cannot be used.", str(error)) from None


def _time(token: Token) -> str:
    return iso(seconds_of(token.time))
