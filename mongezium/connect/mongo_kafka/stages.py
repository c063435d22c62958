"""What a connector's `pipeline` does to `ns`, after which the connector names each record's topic."""

from collections.abc import Iterator
from typing import Any, Literal

from mongezium.registry.options.server_stages import SPLIT

Fate = Literal["kept", "changed", "removed"]


def fate_of_ns(stages: list[Any]) -> Fate:
    """`changed` is also the answer wherever it cannot be told."""
    fates = [_fate(name, body) for stage in stages if isinstance(stage, dict) for name, body in stage.items()]
    return next((each for each in reversed(fates) if each != "kept"), "kept")


def _fate(name: str, body: Any) -> Fate:
    if name in ("$match", SPLIT):
        return "kept"
    if name == "$unset":
        name, body = "$project", dict.fromkeys(map(str, body if isinstance(body, list) else [body]), 0)
    if name not in ("$project", "$addFields", "$set") or not isinstance(body, dict):
        return "changed"
    paths = dict(_leaves(body))
    of_ns = {path: value for path, value in paths.items() if path.partition(".")[0] == "ns"}
    if name != "$project":
        return "changed" if of_ns else "kept"
    chosen = [value for path, value in paths.items() if path != "_id"] or list(paths.values())
    if all(value == 0 for value in chosen):
        return "removed" if of_ns.keys() & {"ns", "ns.db"} else "changed" if of_ns else "kept"
    same = {path for path, value in of_ns.items() if value in (1, f"${path}")}
    return "kept" if "ns" in same or same >= {"ns.db", "ns.coll"} else "changed" if of_ns else "removed"


def _leaves(fields: dict[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value and not next(iter(value)).startswith("$"):
            yield from _leaves(value, f"{within}{name}.")
        else:
            yield within + name, value
