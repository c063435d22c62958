"""A stream part in the shapes that Kafka Connect has for a sink."""

from typing import Any

from fastapi import HTTPException

from mongezium.connect import CLASS, NAME, Config
from mongezium.streams.spec import StreamSpec

Json = dict[str, Any]


def part_config(spec: StreamSpec, name: str) -> Config:
    """Of a pipeline, only the stages' names: their options may hold secrets."""
    part = spec.part(name)
    if part is None:
        return {CLASS: "mongezium.DelayRelay", NAME: name, "fromTopic": spec.topic}
    options = part.model_dump(by_alias=True, exclude_none=True, exclude={"pipeline", "type"})
    stages = {"stages": ",".join(part.pipeline.names)} if part.pipeline else {}
    return {CLASS: "mongezium.StreamPart", **options, **stages}


def sink_partition(spec: StreamSpec, number: int) -> Json:
    return {"kafka_topic": spec.topic, "kafka_partition": number}


def sink_offset(spec: StreamSpec, partition: Json, offset: Json | None) -> tuple[int, int]:
    """The partition's number and its offset. Null is the beginning."""
    number = partition.get("kafka_partition")
    if type(number) is not int or partition != sink_partition(spec, number):
        form = f'{{"kafka_topic": "{spec.topic}", "kafka_partition": 0}}'
        raise HTTPException(400, f"Connector {spec.name} has no such partition. Send one like {form}.")
    if offset is None:
        return number, 0
    if offset.keys() != {"kafka_offset"} or type(offset["kafka_offset"]) is not int:
        raise HTTPException(400, 'This is not an offset in a topic. Send one like {"kafka_offset": 12}, or null.')
    return number, offset["kafka_offset"]
