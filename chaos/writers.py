"""Concurrent writers: inserts, updates, replaces, deletes, transactions, moves between shards, and large documents."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from random import Random

from pymongo.client_session import ClientSession

from chaos.promise import Write
from chaos.subject import IDS, REGIONS, SECRET, Subject, persist
from chaos.waiting import Stuck

_PACED_WRITERS = 2
_PAUSE_SECONDS = 0.08
_BUSY_IDS = 3
# What the unthrottled writer may write in one round, and in one command.
FLOOD = 3000
_BATCH = 20
# Two images and the update's description then pass 16 MB, so MongoDB must split the event.
_LARGE_BYTES = 6_000_000


class Writers:
    def __init__(self, subjects: Sequence[Subject], seed: int, unthrottled: bool) -> None:
        self.counts: Counter[str] = Counter()
        self.failure: Stuck | None = None
        self._subjects = subjects
        self._flood = 0
        self._holds = 0
        self._turnstile = threading.Lock()
        self._stopping = threading.Event()
        steps = [self._step] * _PACED_WRITERS + [self._flood_step] * unthrottled
        self._threads = [
            threading.Thread(target=self._work, args=(step, Random(f"{seed}/writer/{number}")), daemon=True)
            for number, step in enumerate(steps)
        ]

    def __enter__(self) -> None:
        for thread in self._threads:
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(10)

    def begin_round(self) -> None:
        self._flood = FLOOD

    @contextmanager
    def held(self) -> Iterator[None]:
        """No writer writes inside the context."""
        with self._turnstile:
            self._holds += 1
        try:
            with _locked(self._subjects):
                pass
            yield
        finally:
            with self._turnstile:
                self._holds -= 1

    def update_all(self, subject: Subject) -> None:
        """In one transaction, so that whichever chunk a snapshot reads next has changed."""
        with subject.lock:
            self._transact({subject: [subject.update(id_) for id_ in IDS if id_ in subject.documents]})

    def write_some(self, subject: Subject, chance: Random) -> None:
        with subject.lock:
            subject.write(_changes(subject, _BATCH, chance))

    def write_large(self, subject: Subject, chance: Random) -> None:
        with subject.lock:
            subject.write([subject.put(subject.fresh("large:0", chance) | {"note": "a" * _LARGE_BYTES})])
            subject.write([subject.update("large:0", note="b" * _LARGE_BYTES)])
            subject.write([Write(subject.documents["large:0"], None)])
        self.counts["large"] += 1

    def write_bait(self, subject: Subject, chance: Random) -> None:
        """The update that a sabotaged worker spoils, and one after it."""
        with subject.lock:
            subject.write([subject.put(subject.fresh("bait:0", chance))])
            for note in ("spoil this", "and not this"):
                subject.write([subject.update("bait:0", note=note)])

    def _work(self, step: Callable[[list[Subject], Random], float], chance: Random) -> None:
        pause = 0.0
        try:
            while not self._stopping.wait(pause):
                chosen = sorted(chance.choices(self._subjects, k=2), key=self._subjects.index)
                with _locked(chosen):
                    pause = _PAUSE_SECONDS if self._holds else step(chance.sample(chosen, 2), chance)
        except Stuck as error:
            self.failure = error

    def _step(self, chosen: list[Subject], chance: Random) -> float:
        subject, dice = chosen[0], chance.random()
        id_ = chance.choice(IDS[: chance.choice((_BUSY_IDS, len(IDS)))])
        if dice < 0.12:
            self._transact({each: _changes(each, 2, chance) for each in chosen})
        elif dice < 0.2 and _may_move(subject, id_):
            subject.write([subject.update(id_, region=chance.randrange(REGIONS))])
            self.counts["moves"] += 1
        else:
            subject.write([_change(subject, id_, chance)])
            self.counts["single"] += 1
        return _PAUSE_SECONDS

    def _flood_step(self, chosen: list[Subject], chance: Random) -> float:
        if self._flood <= 0:
            return _PAUSE_SECONDS
        chosen[0].write(_changes(chosen[0], _BATCH, chance))
        self._flood -= _BATCH
        self.counts["unthrottled"] += _BATCH
        return 0

    def _transact(self, planned: dict[Subject, list[Write]]) -> None:
        def send(session: ClientSession) -> None:
            for subject, writes in planned.items():
                subject.send(writes, session)

        def commit() -> None:
            with self._subjects[0].collection.database.client.start_session() as session:
                session.with_transaction(send)

        persist(commit)
        for subject, writes in planned.items():
            subject.note(writes)
        self.counts["transactions"] += 1


@contextmanager
def _locked(subjects: Sequence[Subject]) -> Iterator[None]:
    with ExitStack() as stack:
        for subject in subjects:
            stack.enter_context(subject.lock)
        yield


def _may_move(subject: Subject, id_: str) -> bool:
    promise = subject.promise
    # docs/reference/guarantees.md, "Sharded clusters": only images show that an update has ended a `documentKey`.
    return promise.selects(subject.documents.get(id_)) and (promise.images or not promise.keyed_by_region)


def _changes(subject: Subject, count: int, chance: Random) -> list[Write]:
    return [_change(subject, id_, chance) for id_ in chance.sample(IDS, count)]


def _change(subject: Subject, id_: str, chance: Random) -> Write:
    before, dice = subject.documents.get(id_), chance.random()
    if before is None or dice < 0.15:
        return subject.put(subject.fresh(id_, chance))
    if dice < 0.3:
        return Write(before, None)
    total = chance.randrange(10**6)
    fields = {
        "total": total,
        "open": chance.random() < 0.7,
        "note": chance.choice((None, "changed")),
        "secret": f"{SECRET} {total}",
        "inner": {"n": total, "secret": f"{SECRET} {total}"},
    }
    return subject.update(id_, **dict(chance.sample(list(fields.items()), 2)))
