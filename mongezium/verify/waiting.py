"""Waits until feeds have committed everything up to a cluster time, or says why they have not."""

import time
from collections.abc import Mapping

from mongezium.capture.spec import FeedSpec
from mongezium.kafka.cluster import Topic
from mongezium.kafka.reader import Unfinished
from mongezium.position import iso, seconds_of
from mongezium.state.checkpoint import Checkpoint
from mongezium.verify.deployment import Deployment

_POLL_SECONDS = 0.5
_SEE_STATUS = "Start a worker, or see `mongezium status`; then verify again."


def await_delivery(
    deployment: Deployment, topic: Topic, targets: Mapping[int, tuple[FeedSpec, int]], patience: float
) -> dict[int, str]:
    """For each feed that did not get past its time: why. One that is catching up is waited for, however long."""
    waiting = dict(targets)
    behind: dict[int, str] = {}
    moved: dict[int, tuple[int, float]] = dict.fromkeys(targets, (0, time.monotonic()))
    while waiting:
        try:
            standings = deployment.checkpoints(topic, [spec for spec, _ in waiting.values()])
        except Unfinished as fault:
            if time.monotonic() - max(at for _, at in moved.values()) > patience:
                return behind | dict.fromkeys(waiting, str(fault))
            continue
        for (index, (spec, target)), (checkpoint, copying) in zip(list(waiting.items()), standings, strict=True):
            # A token may lie among the events of its own time, so only a later one proves them all delivered.
            reached = min(checkpoint.position.token.time, target + 1) if checkpoint else 0
            if reached > moved[index][0]:
                moved[index] = reached, time.monotonic()
            if reached > target and not copying:
                del waiting[index]
            elif spec.target != "RUNNING" or time.monotonic() - moved[index][1] > patience:
                behind[index] = _why(spec, checkpoint, reached > target, patience)
                del waiting[index]
        if waiting:
            time.sleep(_POLL_SECONDS)
    return behind


def _why(spec: FeedSpec, checkpoint: Checkpoint | None, current: bool, patience: float) -> str:
    if spec.target != "RUNNING":
        return f"The connector is {spec.target.lower()}. Resume it, and verify again."
    if checkpoint is None:
        return f"No worker has committed a position for it. {_SEE_STATUS}"
    snapshot = checkpoint.position.snapshot
    copied = f" ({snapshot.copied:,} of about {snapshot.total:,} documents copied)" if snapshot else ""
    if current:
        return f"A snapshot is still open{copied}. Verify again once it is complete."
    at = iso(seconds_of(checkpoint.position.token.time))
    also = f", and a snapshot is still open{copied}" if snapshot else ""
    return f"Its position stayed at {at} for {patience:g} s, so later changes are not delivered{also}. {_SEE_STATUS}"
