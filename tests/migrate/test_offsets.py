"""Offsets as each version of the two connectors spells them. test_real_connectors.py gives them to the real ones."""

import json

import pytest

from mongezium.connect.offsets import Dialect, offset_of, token_of
from mongezium.errors import InvalidRequest
from mongezium.position import Token
from tests.migrate.support import DEBEZIUM, MONGO_KAFKA

SERVER = {"server_id": "shop"}
EARLY, LATE = Token.at(1_700_000_000 << 32 | 1), Token.at(1_700_000_100 << 32 | 1)
COPY = {"_id": '{"_id": 7, "copyingData": true}', "copy": "true"}


def dialect(kind, version=None, **more):
    return Dialect({"connector.class": kind, **({"connector.plugin.version": version} if version else {}), **more})


@pytest.mark.parametrize(
    ("kind", "version", "name", "text"),
    [
        (DEBEZIUM, "2.6.2.Final", "resume_token", EARLY.data),
        (DEBEZIUM, "[2.5.4.Final]", "resume_token", EARLY.data),
        (DEBEZIUM, "2.7", "resume_token", offset_of(EARLY)["resume_token"]),
        (DEBEZIUM, None, "resume_token", offset_of(EARLY)["resume_token"]),
        (MONGO_KAFKA, "1.10.1", "_id", json.dumps({"_data": EARLY.data})),
        (MONGO_KAFKA, None, "resume_token", offset_of(EARLY)["resume_token"]),
    ],
)
def test_an_offset_is_written_as_the_named_version_reads_it_and_is_read_back(kind, version, name, text):
    [(_, offset)] = dialect(kind, version).offsets_at(EARLY, [SERVER])
    assert offset[name] == text
    assert token_of(offset) == EARLY


def test_an_offset_that_another_version_or_mode_left_behind_is_passed_over():
    offsets = [(SERVER, offset_of(LATE)), (SERVER | {"rs": "rs0"}, offset_of(EARLY)), ({"server_id": "other"}, None)]
    assert dialect(DEBEZIUM, "2.6").in_use(offsets, SERVER) == dialect(DEBEZIUM).in_use(offsets, SERVER) == offsets[:1]
    assert dialect(DEBEZIUM, "2.5").in_use(offsets, SERVER) == offsets[1:2]
    assert dialect(DEBEZIUM).in_use(offsets[1:], SERVER) == offsets[1:2]
    whole = (SERVER | {"rs": "cluster"}, offset_of(LATE))
    assert dialect(DEBEZIUM, "2.5").in_use([*offsets, whole], SERVER) == [whole]
    assert dialect(DEBEZIUM, "2.4").in_use([*offsets, whole], SERVER) == offsets[1:2]
    assert not dialect(MONGO_KAFKA).in_use(offsets[1:], SERVER)


def test_with_an_offset_for_each_shard_the_one_furthest_behind_counts():
    shards = [(SERVER | {"rs": "a"}, offset_of(LATE)), (SERVER | {"rs": "b"}, offset_of(EARLY))]
    old = dialect(DEBEZIUM, "2.4")
    assert old.token_in(old.in_use(shards, SERVER)) == EARLY


def test_copy_means_another_copy_where_the_version_never_stops_saying_it_and_is_refused_elsewhere():
    assert dialect(MONGO_KAFKA, "1.13.0").token_in([({}, COPY)]) is None
    for version in ("1.13.1", None):
        with pytest.raises(InvalidRequest, match="inside a snapshot"):
            dialect(MONGO_KAFKA, version).token_in([({}, COPY)])
