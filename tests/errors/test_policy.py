"""The one error policy."""

import logging

import pytest
from confluent_kafka import KafkaError, KafkaException
from pymongo.errors import AutoReconnect, OperationFailure

from mongezium.errors import TransientFault
from mongezium.errors.retry import Backoff, Reporter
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
