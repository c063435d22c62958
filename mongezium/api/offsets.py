"""Routes that show, set and forget where a connector resumes."""

from typing import Any

from fastapi import APIRouter, HTTPException

from mongezium.api.catalog import Catalog, wait_briefly
from mongezium.api.shapes import Body, Message, Name
from mongezium.worker.admin.connectors import ConnectorAdmin

Json = dict[str, Any]

_NOT_STOPPED = (
    "Connectors must be in the STOPPED state before their offsets can be modified. This can be done for the "
    "specified connector by issuing a 'PUT' request to the '/connectors/{}/stop' endpoint"
)


class Offset(Body):
    partition: Json
    offset: Json | None


class Offsets(Body):
    offsets: list[Offset]


def router(catalog: Catalog) -> APIRouter:
    routes = APIRouter(prefix="/connectors/{name}/offsets", tags=["offsets"])

    @routes.get("")
    def get_offsets(name: Name) -> Offsets:
        offsets = catalog.require(name, current=True).offsets()
        return Offsets(offsets=[Offset(partition=partition, offset=offset) for partition, offset in offsets])

    @routes.patch("")
    def alter_offsets(name: Name, body: Offsets) -> Message:
        if not body.offsets:
            raise HTTPException(400, "Partitions / offsets need to be provided for an alter offsets request")
        _stopped(catalog, name).set_offsets([(each.partition, each.offset) for each in body.offsets])
        return Message(message="The offsets for this connector have been altered successfully")

    @routes.delete("")
    def reset_offsets(name: Name) -> Message:
        _stopped(catalog, name).set_offsets(None)
        return Message(message="The offsets for this connector have been reset successfully")

    return routes


def _stopped(catalog: Catalog, name: str) -> ConnectorAdmin:
    connector = catalog.require(name, current=True)
    connector.require_own_offsets()
    if connector.target != "STOPPED":
        raise HTTPException(400, _NOT_STOPPED.format(name))
    if fault := connector.fault:
        raise HTTPException(409, f"Connector {name} has no feeds until its config is corrected. {fault}")
    if not wait_briefly(connector.is_at_rest):
        raise HTTPException(409, f"Connector {name} is still stopping. Try again once its status has no task.")
    return connector
