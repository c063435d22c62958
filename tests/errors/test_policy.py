"""The one error policy."""

import logging

import pytest
from confluent_kafka import KafkaError, KafkaException
from pymongo.errors import AutoReconnect, OperationFailure

from mongezium.errors import Fault, Halted, TransientFault
from mongezium.errors.policy import Response, response_to
from mongezium.errors.retry import Backoff, Reporter, Retries
from mongezium.errors.rules import explain


@pytest.mark.parametrize(
    ("error", "code", "retried"),
    [
        (AutoReconnect("reset"), "mongodb_unreachable", True),
        (OperationFailure("timed out", 43), "cursor_lost", True),
        (OperationFailure("no", 18), "mongodb_login", False),
        (KafkaException(KafkaError(KafkaError._FENCED)), "fenced", True),
        (KafkaException(KafkaError(KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)), "transactions_denied", False),
        (OperationFailure("new", 999_999), "unknown_error", False),
    ],
)
def test_each_error_is_retried_or_fails_and_has_a_cure(error, code, retried):
    fault = explain(error)
    assert (fault.code, isinstance(fault, TransientFault), bool(fault.cure)) == (code, retried, True)


def test_retries_slow_down_to_a_limit_and_start_over_after_a_success():
    backoff = Backoff(first=1, longest=5)
    assert [backoff.step() for _ in range(5)] == [1, 2, 4, 5, 5]
    backoff.reset()
    assert backoff.step() == 1


def test_a_lasting_fault_is_logged_once_and_so_is_its_end(caplog):
    reporter = Reporter("Reading")
    with caplog.at_level(logging.INFO):
        for _ in range(100):
            reporter.report(explain(AutoReconnect("reset")))
        reporter.recovered(), reporter.recovered()
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


@pytest.mark.parametrize(
    ("error", "of_a_connector", "of_a_shared_loop"),
    [
        (AutoReconnect("reset"), Response.RETRY, Response.RETRY),
        (OperationFailure("no", 18), Response.FAIL_UNTIL_CURED, Response.FAIL_UNTIL_CURED),
        (Fault("record_too_large", "", ""), Response.FAIL_UNTIL_CURED, Response.FAIL_UNTIL_CURED),
        (Fault("record_refused", "", ""), Response.AWAIT_OPERATOR, Response.FAIL_UNTIL_CURED),
        (Halted("topic_missing", "", ""), Response.AWAIT_OPERATOR, Response.FAIL_UNTIL_CURED),
        (ZeroDivisionError(), Response.AWAIT_OPERATOR, Response.FAIL_UNTIL_CURED),
    ],
)
def test_only_what_an_operator_can_restart_waits_for_one(error, of_a_connector, of_a_shared_loop):
    assert (response_to(error), response_to(error, restartable=False)) == (of_a_connector, of_a_shared_loop)


@pytest.mark.parametrize(("code", "tried_again"), [("topic_missing", True), ("record_refused", False)])
def test_work_that_waits_for_an_operator_is_due_only_after_a_restart(code, tried_again):
    retries = Retries("orders", Backoff(first=0), restartable=True)
    retries.fail(Fault(code, "", ""))
    assert retries.due == tried_again
    retries.start_over()
    assert retries.due and retries.fault is None
