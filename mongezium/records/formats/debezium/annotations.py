"""What `format: debezium` needs of the reader. Only that can ask MongoDB, so it adds members to the raw events."""

from mongezium.records.formats.debezium.release import Release
from mongezium.registry import Mapping

# A string: the name of the replica set.
REPLICA_SET = "replicaSet"
# A document: the change's `total_order` and `data_collection_order`. The change that the BEGIN record precedes also
# has `begin: true`, and the one that the END record follows has `end`, the count of changes by namespace.
TRANSACTION = "transaction"


def names_replica_set(mapping: Mapping) -> bool:
    return mapping.format == "debezium" and Release.of(mapping.debezium.version).has("rs")


def cuts_keys(mapping: Mapping) -> bool:
    """Whether the key of a change holds part of the shard key, while that of a read holds only the `_id`."""
    return mapping.key == "id" and Release.of(mapping.debezium.version).cuts_keys


def key_survives_moves(mapping: Mapping) -> bool:
    """Whether a document may keep its key on another shard. `unwrap` uses the `_id` where a cut key is not JSON."""
    return mapping.key == "id" and (mapping.debezium.unwrap is not None or not cuts_keys(mapping))
