"""Whether a worker of this installation would have the native encoder."""

from mongezium.check.findings import Finding, Service
from mongezium.codec.transcode import SLOW_ENCODER


def encoder_warnings() -> list[Finding]:
    machine = Service("This machine")
    if SLOW_ENCODER:
        machine.note("encoder", machine.label, "warning", SLOW_ENCODER)
    return machine.findings
