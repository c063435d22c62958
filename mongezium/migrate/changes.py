"""Changes to a connector's config."""

from mongezium.connect import Config

# Properties to set, or with None to remove.
Changes = dict[str, str | None]


def changed(config: Config, changes: Changes) -> Config:
    return {name: text for name, text in {**config, **changes}.items() if text is not None}
