"""One run's collections, topics and workers, and the test of whether they still deliver."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from confluent_kafka.admin import NewTopic
from pymongo import ReplaceOne
from pymongo.errors import PyMongoError

from chaos import evidence
from chaos.fleet import Fleet
from chaos.oracle import Change
from chaos.servers import Document, Servers
from chaos.waiting import within
from chaos.writers import KEYS, REGIONS
from mongezium.sandbox import ShardedCluster

WORKER_APP = "chaos-worker"
WRITERS = 3
_LARGEST_RECORD = 32 << 20
# Enough keys that every slice has one.
_PROBE_KEYS = range(-16, 0)
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": "20000", "min.cleanable.dirty.ratio": "0.01"}
_UNEXPIRED = {"retention.ms": "-1", "max.message.bytes": str(_LARGEST_RECORD)}


class Scene:
    """Every change of the `exact` collections is owed. Of `drafts`, which loses history, only the end state is."""

    def __init__(self, servers: Servers, folder: Path, sabotage: str | None) -> None:
        self.servers = servers
        self.name = f"chaos{secrets.token_hex(3)}"
        self.exact = [servers.client[self.name][name] for name in ("orders", "payments")]
        self.drafts = servers.forgetful_client[f"{self.name}_drafts"].drafts
        self.collections = [*self.exact, self.drafts]
        self.slices = 1
        self._probe = 0
        self._create()
        self._reader = evidence.consumer(servers, [each.full_name for each in self.collections])
        self.fleet = Fleet(folder, sabotage)
        self.configure()

    def close(self) -> None:
        self.fleet.close()
        self._reader.close()

    @property
    def last_probe(self) -> set[Change]:
        return {Change(key, self._probe) for key in _PROBE_KEYS}

    def configure(self) -> None:
        options: dict[str, Document] = {
            "orders": {"slices": self.slices},
            "payments": {},
            "drafts": {"snapshot": "when_needed", "connection": "forgetful"},
        }
        # Small chunks make a snapshot last long enough for faults to land in it.
        common = {"tombstone": True, "snapshotChunkSize": 10}
        producer = {"bootstrap.servers": self.servers.kafka.bootstrap, "message.max.bytes": _LARGEST_RECORD}
        self.fleet.configure(
            {
                "name": self.name,
                "persistence": {"url": self.servers.worker_uri, "appName": WORKER_APP},
                "connections": {"forgetful": {"type": "mongodb", "config": {"url": self.servers.forgetful.uri}}},
                "stream": {"producer": producer | {"transaction.timeout.ms": 10_000}},
                "collectionMappings": [
                    {"name": each.name, "namespace": each.full_name, "topic": each.full_name}
                    | common
                    | options[each.name]
                    for each in self.collections
                ],
            }
        )

    def running(self) -> bool:
        states = {name: each["state"] for name, each in self.fleet.mappings().items()}
        for name in (name for name, state in states.items() if state == "PAUSED"):
            # No worker may have been there to take the resume, or a frozen one took the pause late.
            self.fleet.ask("PUT", f"/connectors/{name}/resume")
        return list(states.values()) == ["RUNNING"] * len(self.collections)

    def delivers(self, seconds: float) -> bool:
        """Whether writes made now reach every topic, and every mapping runs, within `seconds`."""
        deadline = time.monotonic() + seconds
        if not within(seconds, self._write_probe):
            return False
        awaited = {(each.full_name, key) for each in self.collections for key in _PROBE_KEYS}

        def arrived() -> bool:
            for message in self._reader.consume(10_000, 0.1):
                if not message.error() and (message.key() or b"").startswith(b'{"_id":-'):
                    record = evidence.parse(message)
                    if record.value and (record.value["after"] or {}).get("v") == self._probe:
                        awaited.discard((str(message.topic()), record.key))
            return self.running() and not awaited

        return within(deadline - time.monotonic(), arrived)

    def _write_probe(self) -> bool:
        self._probe += 1
        places = [{"_id": key, "region": key % REGIONS} for key in _PROBE_KEYS]
        with suppress(PyMongoError):
            for collection in self.collections:
                collection.bulk_write([ReplaceOne(each, each | {"v": self._probe}, upsert=True) for each in places])
            return True
        return False

    def _create(self) -> None:
        topics = [
            NewTopic(each.full_name, evidence.PARTITIONS, config=_COMPACTED if each is self.drafts else _UNEXPIRED)
            for each in self.collections
        ]
        for creation in self.servers.admin.create_topics(topics).values():
            creation.result(60)
        for each in self.collections:
            each.database.create_collection(each.name, changeStreamPreAndPostImages={"enabled": True})
            if isinstance(self.servers.source, ShardedCluster) and each is not self.drafts:
                self.servers.source.shard_collection(each.full_name, "region", REGIONS // 2)
                for middle in (1, REGIONS - 1):
                    self.servers.source.split(each.full_name, {"region": middle})
            each.insert_many({"_id": key, "region": key % REGIONS, "v": 0} for key in range(WRITERS * KEYS))
