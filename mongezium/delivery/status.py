"""The status of a feed or part, as `/status` shows it and as workers report it to each other."""

from typing import Any

from mongezium.errors import Fault, TransientFault
from mongezium.registry import redact

Json = dict[str, Any]

_OPS = ("c", "r", "u", "d")
CATCHING_UP_SECONDS = 5.0
AT_REST = ("PAUSED", "STOPPED")


def describe_fault(fault: Fault | None) -> Json | None:
    return {"code": fault.code, "cause": redact(fault.cause), "cure": redact(fault.cure)} if fault else None


def state_of_fault(fault: Fault) -> str:
    return "RESTARTING" if isinstance(fault, TransientFault) else "FAILED"


def blank_feed() -> Json:
    return {
        "worker": None,
        "local": False,
        "slice": None,
        "partition": None,
        "lastRecordAt": None,
        "deadLetters": 0,
        "oplog": None,
        "lagSeconds": None,
        "lastCommitAgeSeconds": None,
        "records": dict.fromkeys(_OPS, 0),
        "bytes": dict.fromkeys(_OPS, 0),
        "snapshot": None,
        "position": None,
        "gaps": 0,
        "gap": None,
        "incomplete": 0,
        "damaged": 0,
        "errors": {},
        "lastError": None,
        "notes": [],
    }


def idle_state(target: str, fault: Fault | None, at_rest: bool) -> tuple[str, str]:
    if target != "RUNNING":
        return (target, target.lower()) if at_rest else ("UNASSIGNED", "stopping")
    if fault is None:
        return "UNASSIGNED", "starting"
    return state_of_fault(fault), "stalled" if isinstance(fault, TransientFault) else "failed"
