"""Raw change events as the worker hands them to a format."""

import uuid
from datetime import UTC, datetime

import bson
from bson import Binary, Timestamp

from mongezium.records import Binding, format_for
from mongezium.registry import Mapping
from mongezium.worker.loading import CHECKS

COLLECTION = uuid.UUID(int=7)
WALL = datetime(2026, 1, 31, 9, tzinfo=UTC)


def made(name, collection="orders", partition_id=0, epoch=1, **options):
    mapping = Mapping.model_validate(
        {"namespace": f"shop.{collection}", "topic": "t", "format": name, **options}, context={"checks": CHECKS}
    )
    return format_for(Binding(mapping, "shop", collection, "t", partition_id, epoch))


def token(tick, place=0, operation="insert", version=2):
    width = ((place * 2).bit_length() + 7) // 8
    spelled = f"{0x2A + width:02X}{place * 2:0{2 * width}X}" if place else "29"
    named = f"operationType\0<{operation}\0".encode().hex().upper() if version == 2 else ""
    return {
        "_data": f"82{100:08X}{tick:08X}2B{version * 2:02X}2C0100{spelled}6E5A1004{COLLECTION.hex.upper()}{named}04"
    }


def event(operation, identifier=1, tick=5, **members):
    usual = {
        "_id": token(tick, operation=operation),
        "operationType": operation,
        "clusterTime": Timestamp(100, tick),
        "collectionUUID": Binary.from_uuid(COLLECTION),
        "wallTime": WALL,
        "ns": {"db": "shop", "coll": "orders"},
        "documentKey": {"_id": identifier},
    }
    return bson.encode(usual | members)
