"""Which of a format's records hold the whole document."""

from mongezium.registry import Mapping
from mongezium.registry.options.selection import OPERATIONS


def shows_document(mapping: Mapping, operation: str, incomplete: bool = False) -> bool:
    """Whether the mapping's format writes the document that such an event has."""
    if mapping.format == "change_stream":
        options = mapping.change_stream
        hiding_modes = ("default", "whenAvailable", "required") if incomplete else ("default",)
        return operation in options.operations and (operation != "update" or options.full_document not in hiding_modes)
    return operation != "update" or mapping.format != "debezium" or mapping.debezium.after


def sends_partial_updates(mapping: Mapping) -> bool:
    """Whether the record of an update that has no post-image holds only the fields that changed."""
    sends_updates = mapping.format != "change_stream" or {"update", "replace"} <= set(mapping.change_stream.operations)
    return sends_updates and not shows_document(mapping, "update", incomplete=True)


def may_lose_records(mapping: Mapping) -> bool:
    """Whether an event that has been read may yet fail to reach the feed's topic."""
    # An update with its two images may be too large where a read is not.
    return bool(mapping.pipeline) or mapping.on_error == "dead_letter" or mapping.routed or "drop" in mapping.effects


def blind_spot(mapping: Mapping) -> str | None:
    """Why its topic does not replay to the collection whatever its format, as a clause."""
    reasons = {
        "a pipeline makes its records": mapping.pipeline or mapping.event_pipeline or mapping.snapshot_pipeline,
        "each of its records names its own topic": mapping.routed,
        "it sends only some `operations`": set(mapping.operations) != set(OPERATIONS),
        "it sends no changes after its snapshot": mapping.snapshot == "initial_only",
    }
    return next((reason for reason, holds in reasons.items() if holds), None)
