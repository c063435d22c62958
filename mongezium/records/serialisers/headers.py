"""Kafka Connect's SimpleHeaderConverter."""

from mongezium.records.data import Datum


def simple_header(datum: Datum) -> bytes | None:
    return None if datum.is_null else str(datum.value).encode()
