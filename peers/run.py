"""Shares out the cases among Connect workers and batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from more_itertools import divide, partition

from mongezium.sandbox.connect import debezium_plugin, mongodb_plugin
from peers import avro
from peers.batch import Batch, log
from peers.case import DEBEZIUM, MONGO_KAFKA, Case
from peers.naming import captures_everything
from peers.servers import Servers
from peers.verdict import Verdict

_BATCH_SIZE = 30
_PLUGINS = {DEBEZIUM: debezium_plugin, MONGO_KAFKA: mongodb_plugin}


def compare(servers: Servers, cases: Sequence[Case]) -> Iterator[Verdict]:
    for group in _groups(cases):
        with servers.real(plugins_for(group)) as real:
            for batch in _batches(group):
                log.info("Running %d cases on %s", len(batch), " and ".join(sorted({each.version for each in batch})))
                yield from Batch(servers, real, batch).run()


def plugins_for(cases: Sequence[Case]) -> list[Path]:
    versions = sorted({(case.connector, case.version) for case in cases})
    plugins = [_PLUGINS[connector](version) for connector, version in versions]
    return [*plugins, avro.plugin()] if any(avro.roles(case.config) for case in cases) else plugins


def _groups(cases: Sequence[Case]) -> list[list[Case]]:
    """Each has one version of each connector, so that no plugin can be given another's transforms."""
    found: dict[str, dict[str, list[Case]]] = {connector: defaultdict(list) for connector in _PLUGINS}
    for case in cases:
        found[case.connector][case.version].append(case)
    columns = [sorted(versions.values(), key=len, reverse=True) for versions in found.values()]
    return [[case for some in row if some for case in some] for row in zip_longest(*columns)]


def _batches(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """Those that capture every database run apart, or each would copy all the other cases' writes."""
    for some in map(list, partition(captures_everything, cases)):
        if some:
            yield from map(list, divide(-(-len(some) // _BATCH_SIZE), some))
