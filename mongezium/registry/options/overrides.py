"""Settings that apply to only some of a mapping's collections."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from mongezium.registry import names
from mongezium.registry.options.selection import Fields, Filter
from mongezium.registry.values import Settings, Text

SnapshotMode = Literal["initial", "when_needed", "never", "initial_only", "always"]


class Override(Settings):
    """Every entry that matches a collection applies, in turn."""

    namespace_pattern: Annotated[Text, AfterValidator(names.checked_pattern)]
    """A regular expression for the whole of `db.collection`."""
    fields: Fields | None = None
    """These paths are added to those of the mapping."""
    snapshot: SnapshotMode | None = None
    snapshot_filter: Filter | None = None

    def changes(self, fields: Fields | None) -> dict[str, Any]:
        """The settings that it gives a mapping which has these `fields`."""
        merged = fields.plus(self.fields) if fields and self.fields else self.fields
        given = {"fields": merged, "snapshot": self.snapshot, "snapshot_filter": self.snapshot_filter}
        return {name: value for name, value in given.items() if value is not None}
