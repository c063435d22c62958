"""Shares out the cases among batches, each with a Connect worker of its own."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from more_itertools import divide, partition

from peers.batch import Batch, log
from peers.case import NEWEST, Case
from peers.naming import captures_everything
from peers.servers import Servers
from peers.verdict import Verdict

_BATCH_SIZE = 40


def compare(servers: Servers, cases: Sequence[Case]) -> Iterator[Verdict]:
    for batch in batches(cases):
        log.info("Running %d cases on %s", len(batch), " and ".join(sorted({each.version for each in batch})))
        # Starting another Connect takes less time than stopping this one's connectors.
        with servers.real(batch) as real:
            yield from Batch(servers, real, batch).run()


def batches(cases: Sequence[Case]) -> Iterator[list[Case]]:
    """A batch has one version of each connector, so that no plugin can be given another's transforms.

    Cases that capture every database run apart, or each would copy the writes of all the others.
    """
    for alike in partition(captures_everything, cases):
        found: dict[str, dict[str, list[Case]]] = {connector: defaultdict(list) for connector in NEWEST}
        for case in alike:
            found[case.connector][case.version].append(case)
        for row in zip_longest(*(sorted(each.values(), key=len, reverse=True) for each in found.values())):
            group = [case for some in row if some for case in some]
            yield from map(list, divide(math.ceil(len(group) / _BATCH_SIZE), group))
