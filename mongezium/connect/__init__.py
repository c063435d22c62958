"""Connectors described by Kafka Connect's flat properties."""

from mongezium.connect.masking import masked, unmasked
from mongezium.connect.native import config_of
from mongezium.connect.plugin import CLASS, NAME, Config, Definition, Plugin
from mongezium.connect.translation import PLUGINS, find_plugin, plugin_of

__all__ = [
    "CLASS",
    "NAME",
    "PLUGINS",
    "Config",
    "Definition",
    "Plugin",
    "config_of",
    "find_plugin",
    "masked",
    "plugin_of",
    "unmasked",
]
