"""What a connector takes from the Kafka Connect worker that ran it."""

import re

from mongezium.connect.access import PLACEHOLDER
from mongezium.connect.plugin import VERSION, Config
from mongezium.connect.versions import is_debezium, named_version, version_in

_CONVERTERS = ("key.converter", "value.converter", "header.converter")
_PROVIDERS = {
    "EnvVarConfigProvider": "env",
    "FileConfigProvider": "file",
    "DirectoryConfigProvider": "directory",
    "KubernetesSecretConfigProvider": "secrets",
    "KubernetesConfigMapConfigProvider": "configmaps",
}


def with_settings(config: Config, worker: Config) -> Config:
    """With the worker's converters, its names for config providers, and the version of the plugin that it loads."""
    debezium = is_debezium(config)
    if not named_version(config, debezium) and (found := version_in(worker.get("plugin.path", ""), debezium)):
        config = config | {VERSION: found}
    return _with_providers(_with_converters(config, worker), worker)


def with_producer(config: Config, worker: Config) -> Config:
    """With the worker's brokers, and its settings for source connectors' producers."""
    inherited = {
        f"producer.override.{key.removeprefix('producer.')}": text
        for key, text in worker.items()
        # A worker's interceptors are there to monitor it.
        if key.startswith("producer.") and "interceptor" not in key
    }
    if servers := worker.get("bootstrap.servers"):
        inherited["bootstrap.servers"] = servers
    return config | _with_providers({key: text for key, text in inherited.items() if key not in config}, worker)


def _with_converters(config: Config, worker: Config) -> Config:
    """As in Kafka Connect, a converter's options come from the place that names the converter."""
    for name in _CONVERTERS:
        if worker.get(name, "").strip() and not config.get(name, "").strip():
            own = {key: text for key, text in config.items() if not _is_under(key, name)}
            config = own | {key: text for key, text in worker.items() if _is_under(key, name)}
    return config


def _with_providers(config: Config, worker: Config) -> Config:
    """A worker may call a config provider anything. Its placeholders get the usual name."""

    def usual(match: re.Match[str]) -> str:
        class_name = worker.get(f"config.providers.{match[1]}.class", "").strip().rpartition(".")[2]
        return f"${{{_PROVIDERS.get(class_name, match[1])}:{match[2]}}}"

    return {key: PLACEHOLDER.sub(usual, text) for key, text in config.items()}


def _is_under(key: str, name: str) -> bool:
    return key == name or key.startswith(f"{name}.")
