"""Reads a partition manifest, and describes a collection as a manifest would."""

import json
from typing import Any

from bson import Binary, json_util
from pymongo import ReadPreference
from pymongo.read_concern import ReadConcern

from mongezium.registry.partitions import ManifestSource
from mongezium.source.catalog import inspect_server
from mongezium.source.connection import Client, timestamp
from mongezium.source.preflight import find_collection


def read_manifest(client: Client, source: ManifestSource) -> Any:
    """In relaxed Extended JSON, as a registry would hold it; None if there is none."""
    # A lagging member could show an earlier generation.
    manifests = client[source.database].get_collection(
        source.collection, read_preference=ReadPreference.PRIMARY, read_concern=ReadConcern("majority")
    )
    return json.loads(json_util.dumps(manifests.find_one({"_id": source.id})))


def describe_collection(client: Client, db: str, name: str) -> Any:
    """Its UUID, and an offset after every write so far and before every later one."""
    collection, start = find_collection(client, db, name), inspect_server(client).high_water_mark
    described = {
        "database": db,
        "collection": name,
        "collectionUuid": Binary(collection.uuid, 4),
        "initialOffset": {"resumeToken": {"_data": start.data}, "logicalTime": timestamp(start.time)},
    }
    return json.loads(json_util.dumps(described))
