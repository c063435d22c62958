"""The names that Debezium gives to a server and to a collection's schemas."""

from mongezium.records.base import Binding
from mongezium.records.formats.debezium.adjustment import adjusted_schema_name
from mongezium.registry.names import legal_in_topic


def server_name(binding: Binding) -> str:
    """Debezium's `topic.prefix`, which is `source.name` and starts the names of the schemas."""
    prefix = binding.topic.removesuffix(_topic_suffix(binding))
    return binding.mapping.debezium.server_name or (
        prefix if prefix not in ("", binding.topic) else binding.mapping.name
    )


def schema_name(binding: Binding) -> str:
    """From the topic that Debezium would choose, wherever a transform then sends the record."""
    mapping, options, prefix = binding.mapping, binding.mapping.debezium, server_name(binding)
    is_escaped = mapping.topic_escapes == "unicode"
    # A name that was taken from the topic is escaped already.
    if options.server_name and is_escaped:
        prefix = legal_in_topic(prefix, "unicode")
    # SchemaTopicNamingStrategy sends every collection to the prefix. A mapping of an earlier release keeps its names.
    is_bare = mapping.topic == prefix and options.server_name and (options.version or is_escaped)
    topic = prefix if is_bare else prefix + _topic_suffix(binding)
    return adjusted_schema_name(topic, options.schema_name_adjustment, options.version)


def _topic_suffix(binding: Binding) -> str:
    mapping = binding.mapping
    parts = ("", binding.db, binding.collection)
    if mapping.topic_escapes == "unicode":
        return legal_in_topic(mapping.debezium.topic_delimiter.join(parts), "unicode")
    return mapping.debezium.topic_delimiter.join(map(legal_in_topic, parts))
