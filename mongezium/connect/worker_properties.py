"""What a connector takes from the Kafka Connect worker that ran it."""

import re

from mongezium.connect.access import PLACEHOLDER
from mongezium.connect.plugin import Config

_CONVERTERS = ("key.converter", "value.converter", "header.converter")
_PROVIDERS = {
    "EnvVarConfigProvider": "env",
    "FileConfigProvider": "file",
    "DirectoryConfigProvider": "directory",
    "KubernetesSecretConfigProvider": "secrets",
    "KubernetesConfigMapConfigProvider": "configmaps",
}


def with_converters(config: Config, worker: Config) -> Config:
    """As in Kafka Connect, a converter's options come from the place that names the converter."""
    for name in _CONVERTERS:
        if worker.get(name, "").strip() and not config.get(name, "").strip():
            own = {key: text for key, text in config.items() if not _is_under(key, name)}
            config = own | {key: text for key, text in worker.items() if _is_under(key, name)}
    return config


def with_producer(config: Config, worker: Config) -> Config:
    """The worker's brokers, and its settings for source connectors' producers."""
    inherited = {
        f"producer.override.{key.removeprefix('producer.')}": text
        for key, text in worker.items()
        if key.startswith("producer.")
    }
    return config | {
        key: text
        for key, text in (inherited | {"bootstrap.servers": worker.get("bootstrap.servers", "")}).items()
        if key not in config and (text or key in inherited)
    }


def with_providers(config: Config, worker: Config) -> Config:
    """A worker may call a config provider anything. Its placeholders get the usual name."""

    def usual(match: re.Match[str]) -> str:
        class_name = worker.get(f"config.providers.{match[1]}.class", "").strip().rpartition(".")[2]
        return f"${{{_PROVIDERS.get(class_name, match[1])}:{match[2]}}}"

    return {key: PLACEHOLDER.sub(usual, text) for key, text in config.items()}


def _is_under(key: str, name: str) -> bool:
    return key == name or key.startswith(f"{name}.")
