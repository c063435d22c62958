"""What the spool reader makes of files that another process left. The fixture is frozen: never write it again."""

import json
from itertools import islice, pairwise

import bson
import pytest

from fuzz.spool_reader import HEADER, SAMPLE, Bench, Fuzzer, file_of
from mongezium.capture.buffer.files import read_frames
from mongezium.position import Gap


def test_a_version_1_file_opens_whole(tmp_path):
    parts = Bench(tmp_path).read([SAMPLE.read_bytes()])
    assert [(part.kind, [bson.decode(event)["documentKey"]["_id"] for event in part.events]) for part in parts] == [
        ("snapshot", [1, 2]),
        ("changes", [3]),
        ("changes", []),
        ("changes", [4, 5]),
    ]
    assert all(earlier.end == later.start for earlier, later in pairwise(parts))
    feed = parts[0].feed
    assert (feed.checkpoint.position, feed.position) == (parts[0].start, parts[-1].end)
    assert (feed.topic.name, feed.topic.partitions, feed.topic.limit) == ("orders", 3, 1_000_000)
    assert (parts[0].end.snapshot.copied, feed.position.gap) == (2, Gap(1_700_000_000, 1_700_000_060, "history lost"))


@pytest.mark.parametrize("version", [0, 2, 255])
def test_another_version_is_never_read_as_data_nor_is_what_follows_it(tmp_path, caplog, version):
    known = SAMPLE.read_bytes()
    other = HEADER[:-1] + bytes([version]) + known.removeprefix(HEADER)
    assert Bench(tmp_path).read([other, known]) == []
    assert f"it is of version {version}" in caplog.text


def test_a_mutated_spool_gives_a_prefix_or_nothing_and_never_crashes(tmp_path):
    cases = islice(Fuzzer(tmp_path).cases(seed=1), 600)
    assert {parts for _, parts in cases} == {0, 1, 2, 3, 4}


def test_a_frame_whose_feed_is_not_valid_text_leaves_the_other_feeds_batches(tmp_path, caplog):
    # pytest-xdist cannot pass on a captured warning that names this feed.
    caplog.set_level("ERROR", "mongezium")
    payloads = [payload for payload, _ in read_frames(SAMPLE)]
    fields = bson.decode(payloads[0])
    about = json.loads(fields["about"])
    about["checkpoint"] = json.dumps(json.loads(about["checkpoint"]) | {"feed": "\ud800"})
    odd = bson.encode(fields | {"about": json.dumps(about)})
    assert len(Bench(tmp_path).read([file_of([odd, *payloads])])) == len(payloads)
