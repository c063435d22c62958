"""The one settings model, its secrets, and how it is loaded."""

from mongezium.registry.connections import MongoSettings
from mongezium.registry.loading import default_path
from mongezium.registry.mapping import Mapping
from mongezium.registry.model import CreateTopics, Registry
from mongezium.registry.options.starts import StartToken
from mongezium.registry.problems import Problem, RegistryError
from mongezium.registry.schema import json_schema

__all__ = [
    "CreateTopics",
    "Mapping",
    "MongoSettings",
    "Problem",
    "Registry",
    "RegistryError",
    "StartToken",
    "default_path",
    "json_schema",
]
