import json
import logging
import re

import pytest

from mongezium.errors.redaction import remember_property
from mongezium.logs import _JsonLines, _Readable


def test_a_log_entry_is_one_line_with_attributes_and_trace_ids_and_no_secret(run, caplog):
    remember_property("password", "w4tching-s3cret")
    stage = {"message": "$note.text", "level": "SEVERE", "attributes": {"data.set": "tills", "level": "$was"}}
    text = 'a %s\n{"level": "INFO"}'
    message = {"note": {"text": text}, "was": ["w4tching-s3cret"], "_corr": "0A1B2C3D-0000-4000-8000-00000000000F"}
    assert run([{"$log": stage}], [message]).values == [message]
    [record] = [each for each in caplog.records if each.name == "app"]
    line = json.loads(_JsonLines().format(record))
    assert (line["level"], line["message"]) == ("ERROR", text)
    assert line["attributes"] == {"data.set": "tills", "level": ["***"]}
    assert (line["trace_id"], line["span_id"]) == ("0a1b2c3d00004000800000000000000f", "0a1b2c3d00004000")
    assert "\n" not in _JsonLines().format(record) + _Readable().format(record)


def test_an_unknown_level_gets_a_suggestion(opened):
    with pytest.raises(ValueError, match='Did you mean "SEVERE"'):
        opened([{"$log": {"message": "x", "level": "SEVER"}}])


def test_trace_logs_the_message_or_an_expression(run, caplog):
    caplog.set_level(logging.INFO, "mongezium.trace")
    assert run([{"$trace": None}, {"$trace": "$n"}, {"$trace": "$absent"}], [{"n": 1}]).values == [{"n": 1}]
    assert [json.loads(each.message) for each in caplog.records if each.name == "mongezium.trace"] == [
        {"n": 1},
        1,
        None,
    ]


def test_a_probes_counts_add_up_to_what_passed(opened):
    batch = opened([{"$match": {"keep": True}}, {"$probe": {"name": "kept", "topic": "counts"}}])
    results = [batch([{"keep": True}] * size + [{}]) for size in (3, 0, 2)]
    sent = [each for result in results for each in result.sent]
    assert [(topic, each["name"], each["count"]) for topic, each in sent] == [("counts", "kept", n) for n in (3, 2)]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:00Z", sent[0][1]["minute"])
    assert len(results[0].values) == 3


def test_lag_is_fetched_once_for_a_batch_and_never_for_none(opened):
    lags = {"billing": {"shop.orders": {"0": 4}}}
    batch = opened([{"$lag": {"as": "kafka.lag"}}], lags=[lags].pop)
    assert batch([{}, {}]).values == [{"kafka": {"lag": lags}}] * 2
    assert batch([]).values == []
