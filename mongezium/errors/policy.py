"""The one error policy: what follows from an error. No response loses data, so a backlog or spool is always kept."""

from enum import Enum, auto

from mongezium.errors import Halted, TransientFault
from mongezium.errors.rules import UNKNOWN, explain


class Response(Enum):
    # Keep what is in hand, and try again after a back-off. The state reads RESTARTING.
    RETRY = auto()
    # Stop at the last commit, and look now and then whether the cause is gone. The state reads FAILED.
    FAIL_UNTIL_CURED = auto()
    # Stop at the last commit until an edit or a restart. The state reads FAILED.
    AWAIT_OPERATOR = auto()


# Trying these again unasked would only fail again at the same record, and repeat its side effects.
_NEED_OPERATOR = frozenset({UNKNOWN, "record_refused", "pipeline_halted", "snapshot_refused"})


def response_to(error: BaseException, restartable: bool = True) -> Response:
    """A loop that serves several connectors is not `restartable` by an operator, so it never waits for one."""
    fault = explain(error)
    if isinstance(fault, TransientFault):
        return Response.RETRY
    if restartable and (isinstance(fault, Halted) or fault.code in _NEED_OPERATOR):
        return Response.AWAIT_OPERATOR
    return Response.FAIL_UNTIL_CURED


def is_retried(error: BaseException) -> bool:
    return response_to(error) is Response.RETRY
