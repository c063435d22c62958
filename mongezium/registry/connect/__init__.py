"""Connectors described by Kafka Connect's flat properties."""

from mongezium.registry.connect.masking import masked, unmasked
from mongezium.registry.connect.native import config_of
from mongezium.registry.connect.plugin import CLASS, NAME, Config, Definition, Plugin
from mongezium.registry.connect.translation import PLUGINS, connector_from, find_plugin, plugin_of

__all__ = [
    "CLASS",
    "NAME",
    "PLUGINS",
    "Config",
    "Definition",
    "Plugin",
    "config_of",
    "connector_from",
    "find_plugin",
    "masked",
    "plugin_of",
    "unmasked",
]
