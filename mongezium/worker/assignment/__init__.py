"""Which worker runs which task."""
