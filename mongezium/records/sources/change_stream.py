"""What MongoDB's source connector hands to the first transform."""

from mongezium.records.sources import Source


class ChangeStreamSource(Source):
    pass
