"""Seeded mutation of spool files. The reader may return less than was written, but nothing else, and may not crash."""

import json
import logging
import random
import struct
import sys
import tempfile
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate, count
from pathlib import Path
from typing import Any, cast

import bson

from mongezium.capture.buffer.files import Damaged, FrameQueue, SpoolDirectory, read_frames
from mongezium.capture.buffer.parking import Parking
from mongezium.capture.buffer.spool import Spool
from mongezium.capture.feed import Batch
from mongezium.capture.spec import FeedSpec
from mongezium.capture.stats import FeedStats
from mongezium.worker.loading import parse

SAMPLE = Path(__file__).parent.parent / "tests" / "capture" / "buffer" / "fixtures" / "version-1.spool"
HEADER = b"MONGEZIUM-SPOOL\x01"

_MAPPING = parse(
    {
        "persistence": {"url": "mongodb://127.0.0.1"},
        "stream": {"producer": {"bootstrap.servers": "127.0.0.1:9092"}},
        "collectionMappings": [{"namespace": "shop.orders", "topic": "orders"}],
    },
    "the sample",
).mappings[0]
# The reader never connects, so the feed needs no MongoDB settings.
SPEC = FeedSpec(_MAPPING, cast(Any, None), "shop", "orders", "orders")

_ODD_BYTES = (bytes(4), bytes(64), b"\xff" * 4, b"\xff\xff\xff\x7f", HEADER)
_ODD_JSON: tuple[object, ...] = (
    *(None, True, -1, 10**400, 1e308, float("nan"), float("inf")),
    *("", "\ud800", "0/0|a", [], [[]], {}, {"a": 1}),
)


class Bench:
    """A spool directory that is filled and read again and again."""

    def __init__(self, path: Path) -> None:
        self.directory = SpoolDirectory(path, 1 << 30)
        self.folder = self.directory.folder_of("shop", "default.shop")

    def read(self, files: list[bytes], later: list[bytes] | None = None) -> list[Batch]:
        """What a restarted worker gets from these files. They turn into `later` once it has opened them."""
        for folder in self.directory.path.glob("*-*"):
            self.directory.discard(folder)
        self._put(files)
        parking = Parking(self.directory, "shop")
        self.directory.size = sum(map(len, files))
        spool = Spool(FrameQueue(self.directory, self.folder), parking)
        batches: list[Batch] = []
        spool.recover(lambda: None)
        feed = spool.restore(SPEC, FeedStats())
        spool.forget_unrestored()
        if later:
            self._put(later)
        with suppress(Damaged):
            while spool.frames.unread:
                batches += filter(None, [spool.load()])
                spool.frames.release_last_read()
        assert not list(self.folder.glob("*")) and spool.frames.size == 0, "a drained spool is not empty"
        assert later or self.directory.size == parking.size, "space is still counted against the cap"
        assert not feed or feed.reading.batches == feed.sending.batches + len(batches), (
            "the feed would wait for parts that never come"
        )
        return batches

    def _put(self, files: list[bytes]) -> None:
        self.folder.mkdir(exist_ok=True)
        for number, content in enumerate(files, 1):
            (self.folder / f"{number:012d}.spool").write_bytes(content)


def content_of(batches: list[Batch]) -> list[tuple[Any, ...]]:
    return [(batch.start, batch.end, batch.kind, batch.events) for batch in batches]


def file_of(payloads: list[bytes]) -> bytes:
    return HEADER + b"".join(struct.pack("<II", len(each), zlib.crc32(each)) + each for each in payloads)


def _mutate_bytes(rng: random.Random, original: bytes) -> bytes:
    data = bytearray(original)
    for _ in range(rng.choice((1, 1, 2, 4))):
        # Lengths and versions are near the start.
        at = rng.randint(0, min(len(data), rng.choice((32, len(data), len(data)))))
        odd, size = rng.choice(_ODD_BYTES), rng.randint(1, 64)
        match rng.randrange(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = rng.randbytes(size)
            case 3:
                data[at : at + len(odd)] = odd
            case _:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
    return bytes(data)


def _mutate_json(rng: random.Random, value: Any) -> Any:
    if isinstance(value, str) and value.startswith("{") and rng.random() < 0.9:
        return json.dumps(_mutate_json(rng, json.loads(value)))
    if isinstance(value, str) and rng.random() < 0.5:
        return _mutate_bytes(rng, value.encode()).decode("latin-1")
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(_ODD_JSON)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _mutate_json(rng, value[key])
    return value


class Fuzzer:
    """Each kind of case returns how many batches were read."""

    def __init__(self, path: Path) -> None:
        self._bench = Bench(path)
        self._payloads = [payload for payload, _ in read_frames(SAMPLE)]
        self.written = content_of(self._bench.read([SAMPLE.read_bytes()]))

    def cases(self, seed: int) -> Iterator[tuple[str, int]]:
        kinds = (self.harmed_file, self.harmed_while_open, self.resealed_bytes, self.resealed_fields)
        for number in count():
            kind = kinds[number % len(kinds)]
            try:
                yield kind.__name__, kind(random.Random(f"{seed}/{number}"))
            except Exception as error:
                error.add_note(f"In case {number} ({kind.__name__}) of seed {seed}.")
                raise

    def harmed_file(self, rng: random.Random, while_open: bool = False) -> int:
        cut = rng.randint(1, len(self._payloads))
        files = [file_of(some) for some in (self._payloads[:cut], self._payloads[cut:]) if some]
        harmed, which = list(files), rng.randrange(len(files))
        harmed[which] = _mutate_bytes(rng, files[which])
        found = content_of(self._bench.read(files, harmed) if while_open else self._bench.read(harmed))
        expected = self.written
        ends = list(accumulate((8 + len(each) for each in self._payloads[:cut]), initial=len(HEADER)))
        if not while_open and len(harmed[0]) in ends and files[0].startswith(harmed[0]):
            # A file cut exactly between frames looks whole. The publisher refuses what follows such a hole.
            expected = expected[: ends.index(len(harmed[0]))] + expected[cut:]
        assert found == expected[: len(found)], "the parts are not a prefix of those written"
        return len(found)

    def harmed_while_open(self, rng: random.Random) -> int:
        return self.harmed_file(rng, while_open=True)

    def resealed_bytes(self, rng: random.Random) -> int:
        return self._resealed(rng, lambda payload: _mutate_bytes(rng, payload))

    def resealed_fields(self, rng: random.Random) -> int:
        def mutate(payload: bytes) -> bytes:
            fields = bson.decode(payload)
            return bson.encode(fields | {"about": json.dumps(_mutate_json(rng, json.loads(fields["about"])))})

        return self._resealed(rng, mutate)

    def _resealed(self, rng: random.Random, mutate: Callable[[bytes], bytes]) -> int:
        """A frame with a right checksum may pass for another batch, but must not disturb the rest."""
        payloads, which = list(self._payloads), rng.randrange(len(self._payloads))
        payloads[which] = mutate(payloads[which])
        files = [file_of(payloads)]
        batches = self._bench.read(files) if rng.random() < 0.7 else self._bench.read([SAMPLE.read_bytes()], files)
        found, others = content_of(batches), self.written[:which] + self.written[which + 1 :]
        without_it = found[:which] + found[which + 1 :]
        assert others[: len(found)] == found or others[: len(without_it)] == without_it, "another part has changed"
        return len(found)


def run(seconds: int, seed: int) -> bool:
    logging.disable()
    deadline, outcomes = time.monotonic() + seconds, Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as folder:
        fuzzer = Fuzzer(Path(folder))
        for kind, batches in fuzzer.cases(seed):
            outcomes[kind, "all" if batches == len(fuzzer.written) else "some" if batches else "none"] += 1
            if time.monotonic() > deadline:
                break
    for (kind, outcome), cases in sorted(outcomes.items()):
        print(f"{kind}, {outcome} read: {cases:,}", file=sys.stderr)
    print(f"{outcomes.total():,} cases", file=sys.stderr)
    return True
