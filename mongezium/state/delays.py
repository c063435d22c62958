"""The stored form of a record that `$delay` holds back."""

from mongezium.registry import CreateTopics

_WEEK_MS = 7 * 24 * 3600 * 1000
# When a delayed message is due, in Unix milliseconds, and where it then goes. All three are ASCII.
DUE_HEADER = "mongezium.delay.due"
TOPIC_HEADER = "mongezium.delay.topic"
VERSION_HEADER = "mongezium.delay.version"
DELAY_HEADERS = (VERSION_HEADER, DUE_HEADER, TOPIC_HEADER)
DELAY_VERSION = b"1"
LONGEST_DELAY_MS = 7 * 24 * 3600 * 1000
DELAY_PARTITIONS = LONGEST_DELAY_MS.bit_length() + 1


def delay_partition(milliseconds: int) -> int:
    """Delays share a partition only with those under twice as long, so a long one holds up no short one."""
    return milliseconds.bit_length()


def delay_topic_settings() -> CreateTopics:
    config = {"cleanup.policy": "delete", "retention.ms": str(LONGEST_DELAY_MS + _WEEK_MS), "retention.bytes": "-1"}
    return CreateTopics(partitions=DELAY_PARTITIONS, config=config)
