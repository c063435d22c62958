"""Which of a format's records hold the whole document."""

from mongezium.registry import Mapping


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
