"""After a commit of unknown outcome, Kafka's checkpoint decides what is sent again."""

from dataclasses import replace

import pytest

from mongezium.capture.commit import reconcile
from mongezium.kafka.headers import GAP_HEADER
from mongezium.position import FeedId, Gap
from mongezium.state.checkpoint_store import StoredState
from tests.capture.builders import (
    fault_code,
    insert,
    is_discarded,
    make_batch,
    make_batches,
    make_commit,
    make_feed,
    publish,
    sent_keys,
    stored_checkpoint,
    token_at,
)

OUTCOMES = [pytest.param(True, id="landed"), pytest.param(False, id="did not land")]


def finding(feed, checkpoint, siblings=(), **topic):
    return StoredState(replace(feed.topic, **topic), checkpoint, False, None, {each.feed: each for each in siblings})


def moved(checkpoint, **position):
    return replace(checkpoint, position=replace(checkpoint.position, **position))


@pytest.mark.parametrize("landed", OUTCOMES)
@pytest.mark.parametrize("count", [1, 2, 3], ids="{} of 3 parts in doubt".format)
@pytest.mark.parametrize("first", [pytest.param(True, id="first commit"), pytest.param(False, id="later commit")])
def test_sending_the_same_batches_again_gives_and_counts_each_event_once(landed, count, first):
    feed = make_feed()
    before = None if first else feed.checkpoint
    batches = make_batches(feed, 1, 2, 3)
    in_doubt = make_commit(feed, batches[:count])
    topic = sent_keys(in_doubt) if landed else []
    reconcile(feed, finding(feed, stored_checkpoint(in_doubt) if landed else before), in_doubt)
    assert feed.checkpoint.position == (batches[count - 1].end if landed else batches[0].start)
    assert topic + publish(feed, batches) == [1, 2, 3]
    assert (feed.stats.records, is_discarded(feed)) == ({"c": 3}, False)


@pytest.mark.parametrize(
    "outcomes",
    [
        pytest.param([False, False], id="lost twice"),
        pytest.param([False, True], id="lost then landed"),
        pytest.param([True, False], id="landed then lost"),
        pytest.param([True, True], id="landed twice"),
    ],
)
def test_one_doubt_after_another_still_gives_each_event_once(outcomes):
    feed = make_feed()
    batches, topic, stored = make_batches(feed, 1, 2, 3), [], feed.checkpoint
    for count, landed in enumerate(outcomes, 1):
        in_doubt = make_commit(feed, batches[:count])
        if landed:
            topic, stored = topic + sent_keys(in_doubt), stored_checkpoint(in_doubt)
        reconcile(feed, finding(feed, stored), in_doubt)
    assert topic + publish(feed, batches) == [1, 2, 3]


@pytest.mark.parametrize("landed", OUTCOMES)
def test_a_halt_in_doubt_sends_what_is_before_the_large_record_once(landed):
    feed = make_feed(limit=4000)
    batches = [make_batch(feed, insert(1), insert(2, 4000), insert(3))]
    in_doubt = make_commit(feed, batches)
    topic = sent_keys(in_doubt) if landed else []
    reconcile(feed, finding(feed, stored_checkpoint(in_doubt) if landed else feed.checkpoint), in_doubt)
    assert topic + publish(feed, batches) == [1]
    assert (feed.checkpoint.position.token, fault_code(feed)) == (token_at(1), "record_too_large")


@pytest.mark.parametrize("landed", OUTCOMES)
@pytest.mark.parametrize("known", [pytest.param(True, id="same process"), pytest.param(False, id="after a restart")])
def test_a_gap_in_doubt_is_announced_again_only_if_it_did_not_land(landed, known):
    feed = make_feed(position={"gap": Gap(0, 60, "history lost"), "gaps": 1}, from_spool=not known)
    batches = make_batches(feed, 1, 2)
    in_doubt = make_commit(feed, batches[:1])
    stored = stored_checkpoint(in_doubt) if landed else feed.checkpoint
    reconcile(feed, finding(feed, stored), in_doubt if known else None)
    headers = make_commit(feed, batches).delivery().records.headers
    assert [name for each in headers.values() for name, _ in each] == ([] if landed else [GAP_HEADER])


@pytest.mark.parametrize(
    "position",
    [
        pytest.param({"number": 10}, id="to the same count"),
        pytest.param({"number": 11}, id="to the count of the commit in doubt"),
        pytest.param({"number": 50}, id="far ahead"),
        pytest.param({"number": 0, "generation": 1}, id="by a reset"),
    ],
)
def test_nothing_is_sent_once_someone_else_has_moved_the_checkpoint(position):
    feed = make_feed()
    batches, theirs = make_batches(feed, 1, 2), moved(feed.checkpoint, run="other", **position)
    reconcile(feed, finding(feed, theirs), make_commit(feed, batches[:1]))
    assert feed.checkpoint.position == theirs.position
    assert (publish(feed, batches), is_discarded(feed), fault_code(feed)) == ([], True, None)


@pytest.mark.parametrize("landed", OUTCOMES)
@pytest.mark.parametrize(
    ("checkpoint", "topic", "slices", "discarded"),
    [
        pytest.param({}, {"id": "another-id"}, 1, True, id="topic recreated"),
        pytest.param({}, {}, 2, True, id="resliced"),
        pytest.param({"shape": "other"}, {}, 1, True, id="other shape"),
        pytest.param({}, {"partitions": 6}, 1, False, id="topic only grew"),
    ],
)
def test_a_feed_is_discarded_if_what_it_was_admitted_on_has_changed(checkpoint, topic, slices, discarded, landed):
    feed = make_feed(checkpoint=checkpoint)
    in_doubt = make_commit(feed, make_batches(feed, 1))
    stored = stored_checkpoint(in_doubt) if landed else feed.checkpoint
    sibling = replace(stored, feed=str(FeedId(feed.spec.base, 0, slices)))
    reconcile(feed, finding(feed, stored, [sibling], **topic), in_doubt)
    assert (is_discarded(feed), fault_code(feed)) == (discarded, None)


@pytest.mark.parametrize("count", [0, 1, 2, 3], ids="Kafka has {} of 3 parts".format)
def test_a_feed_from_the_spool_sends_only_what_kafka_lacks(count):
    feed = make_feed(from_spool=True)
    batches = make_batches(feed, 1, 2, 3)
    stored = stored_checkpoint(make_commit(feed, batches[:count])) if count else feed.checkpoint
    reconcile(feed, finding(feed, stored), None)
    assert (publish(feed, batches), is_discarded(feed)) == ([1, 2, 3][count:], False)


@pytest.mark.parametrize(
    ("from_spool", "sent", "discarded"),
    [pytest.param(True, [], True, id="from the spool"), pytest.param(False, [1, 2], False, id="admitted")],
)
def test_an_older_checkpoint_in_kafka_overrules_only_a_feed_from_the_spool(from_spool, sent, discarded):
    feed = make_feed(from_spool=from_spool)
    batches = make_batches(feed, 1, 2)
    reconcile(feed, finding(feed, moved(feed.checkpoint, number=5)), None)
    assert (publish(feed, batches), is_discarded(feed)) == (sent, discarded)


def test_an_outdated_position_under_the_same_mark_does_not_take_the_feed_back():
    feed = make_feed(position={"token": token_at(5)})
    reconcile(feed, finding(feed, moved(feed.checkpoint, token=token_at(1))), None)
    assert feed.checkpoint.position.token == token_at(5)


def test_an_older_checkpoint_under_the_same_mark_does_not_announce_a_gap_again():
    feed = make_feed(position={"gap": Gap(0, 60, "history lost"), "gaps": 1}, checkpoint={"gaps_announced": 1})
    batches, before_the_slices = make_batches(feed, 1), replace(feed.checkpoint, gaps_announced=0)
    reconcile(feed, finding(feed, before_the_slices), None)
    assert not make_commit(feed, batches).delivery().records.headers
