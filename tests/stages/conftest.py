"""Pipelines on a real MongoDB, with no Kafka."""

import json
import secrets
from dataclasses import dataclass

import pytest

from mongezium.delivery.record import Record
from mongezium.registry.options.pipelines import written
from mongezium.stages.base import Environment
from mongezium.stages.environment import blames_input
from mongezium.stages.evaluation import Evaluator
from mongezium.stages.pipeline import Outcome, Pipeline
from mongezium.worker.loading import CHECKS


@dataclass
class Result:
    outcome: Outcome

    @property
    def values(self):
        return [each.value and json.loads(each.value) for each in self.outcome.outputs]

    @property
    def keys(self):
        return [each.key for each in self.outcome.outputs]

    @property
    def sent(self):
        return [(topic, json.loads(each.value)) for topic, each in self.outcome.sent]

    @property
    def rejected(self):
        return {each.record.origin: each.fault for each in self.outcome.rejected}


def as_records(messages):
    """A message is a `Record`, bytes, None for a tombstone, or anything that JSON can hold."""
    return [
        each._replace(origin=origin)
        if isinstance(each, Record)
        else Record(b"k%d" % origin, each if isinstance(each, bytes | None) else json.dumps(each).encode(), (), origin)
        for origin, each in enumerate(messages)
    ]


@pytest.fixture
def db(mongo):
    database = mongo.client[f"t{secrets.token_hex(5)}"]
    yield database
    mongo.client.drop_database(database)


@pytest.fixture
def opened(db, tmp_path):
    """Opens stages, and gives a function that runs a batch. Keywords replace parts of the `Environment`."""
    pipelines = []

    def open_pipeline(stages, **parts):
        def state(collection):
            raise AssertionError("Pass `state`.")

        defaults = {
            "evaluator": Evaluator(db, blames_input),
            "connect": lambda _: db.client,
            "state": state,
            "lags": dict,
            "delay_topic": "app.delay",
            "waiting": lambda _: None,
        }
        pipelines.append(pipeline := Pipeline(written(stages, tmp_path, CHECKS), "app", "part"))
        pipeline.open(Environment(**defaults | parts))
        return lambda messages, halting=False: Result(pipeline.run(as_records(messages), halting))

    yield open_pipeline
    for pipeline in pipelines:
        pipeline.close()


@pytest.fixture
def run(opened):
    return lambda stages, messages, halting=False, **parts: opened(stages, **parts)(messages, halting)
