"""Which connectors there are: the registry file's, and those made over HTTP that the file has not replaced."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from mongezium.connect.translation import Translation
from mongezium.errors import Fault
from mongezium.registry import Registry
from mongezium.registry.connector import Connector, file_connectors
from mongezium.state.commands import Commands
from mongezium.worker.loading import CHECKS, connector_from


@dataclass
class Connectors:
    # Its `retired` are those that are held back now, each with the target STOPPED.
    commands: Commands
    usable: dict[str, Connector]
    # Connectors made over HTTP whose settings no longer work, such as for a secret that is gone.
    broken: dict[str, Fault] = field(default_factory=dict)
    # What can still be read of those. They send nothing, but what they hide stays hidden.
    dormant: list[Connector] = field(default_factory=list)
    # By the name of a connector made over HTTP: the mapping or part of the file that has taken its place.
    hidden: dict[str, str] = field(default_factory=dict)
    # Retired, though the control topic does not say so yet.
    unsaved: set[str] = field(default_factory=set)

    def warnings(self) -> Iterator[tuple[str, Fault]]:
        for name, successor in self.hidden.items():
            cause = f"This connector, made over HTTP, is hidden by {successor} of the registry file, and does not run."
            query = "?hidden=true" if successor == name else ""
            cure = f"Remove it with DELETE /connectors/{quote(name, safe='')}{query}."
            yield name, Fault("connector_hidden", cause, cure)
        for name in sorted(self.commands.retired - self.hidden.keys()):
            cause = "This connector, made over HTTP, had its place taken by the registry file, so it stays stopped."
            yield name, Fault("connector_retired", cause, "Delete it, or resume it to run it again.")


def all_connectors(registry: Registry, commands: Commands, unsaved: Iterable[str] = ()) -> Connectors:
    in_file = file_connectors(registry)
    found = Connectors(commands, {each.mapping.name: each for each in in_file})
    taken = {*found.usable, *(part.name for part in registry.parts)}
    routes = {_route(each): each.mapping.name for each in in_file}
    for name, config in sorted(commands.configs.items()):
        if name in taken:
            found.hidden[name] = name
            continue
        try:
            connector = found.usable[name] = connector_from(name, config, registry)
        except Fault as fault:
            found.broken[name] = fault
            with suppress(Fault):
                translation = Translation(name, config, CHECKS)
                if (mapping := translation.mapping) and translation.draft.url is None:
                    found.dormant.append(Connector(mapping, registry.mongo(mapping.connection), None, config))
            continue
        if successor := routes.get(_route(connector)):
            found.hidden[name] = successor
    retired = {*commands.retired, *found.hidden, *unsaved} & commands.configs.keys()
    found.unsaved = retired - commands.retired
    # A name's stored target is for the file's mapping while there is one.
    stopped = retired - taken
    found.commands = replace(commands, retired=stopped, targets=commands.targets | dict.fromkeys(stopped, "STOPPED"))
    return found


def _route(connector: Connector) -> object:
    """Equal for two connectors that send the same collections to the same topics."""
    mapping = connector.mapping
    if mapping.namespace:
        with suppress(Fault):
            return mapping.namespace, mapping.topic_for(*mapping.namespace.split(".", 1))
    source = mapping.namespace or (mapping.namespace_pattern and (mapping.namespace_pattern, connector.mongo.url))
    rewrites = tuple((each.pattern, each.replacement) for each in mapping.topic_rewrites)
    routers = tuple(each.model_dump_json() for each in mapping.chain if "topic" in each.effects)
    return source, mapping.topic, rewrites, routers
