"""Stream parts, which read a topic or another part, and where stages do their work."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from mongezium.registry import names
from mongezium.registry.options.pipelines import Pipeline
from mongezium.registry.problems import Finding, quoted, suggestion
from mongezium.registry.values import Settings, Text, is_spelling_of


def _checked_topic(topic: str) -> str:
    if "{" in topic:
        raise ValueError(f"{quoted(topic)} has a placeholder, which a part's topic cannot. Write out its name.")
    return names.checked_topic(topic)


Topic = Annotated[Text, AfterValidator(_checked_topic)]


class StageSettings(Settings):
    """Where stages are evaluated, keep their state, and find the collections that they name."""

    connection: Text | None = None
    """A MongoDB entry of `connections`. By default, `persistence`."""
    database: Text | None = None
    """By default, the connection's `database`, else the one in its URL, else `mongezium`."""


class Part(Settings):
    """A pipeline over a topic, or over what another part gives."""

    type: Literal["stream"] = "stream"
    name: Annotated[Text, AfterValidator(names.checked_name)]
    """The connector's name."""
    from_topic: Topic | None = None
    from_stream: Text | None = None
    """In place of `fromTopic`: the name of another part."""
    to_topic: Topic | None = None
    pipeline: Pipeline = None
    on_error: Literal["fail", "dead_letter"] = "fail"
    """For a message that is not JSON or that a stage rejects: stop before it, or send it to `deadLetterTopic`."""
    dead_letter_topic: Topic | None = None

    @classmethod
    def _complete(cls, data: dict[str, Any]) -> Iterator[Finding]:
        if not is_spelling_of(kind := data.get("type", "stream"), "stream"):
            # Its other keys are those of its type, and would only bury this.
            data.clear()
            data["name"] = "refused"
            yield ("type",), f'Parts of type {quoted(kind)} are not supported. Only "stream" parts are.'
            return
        if ("fromTopic" in data) == ("fromStream" in data):
            yield (), 'Give either "fromTopic" or "fromStream", to say what this part reads.'
        if is_spelling_of(data.get("onError"), "dead_letter") and "deadLetterTopic" not in data:
            yield ("onError",), 'Add "deadLetterTopic" to say where rejected messages go.'
        if "fromTopic" in data and data["fromTopic"] == data.get("deadLetterTopic"):
            yield ("deadLetterTopic",), "A rejected message would come round for ever. Name another topic."


def part_problems(parts: Sequence[Part], taken: set[str], deployment: str, transactional: bool) -> Iterator[Finding]:
    """`taken` are the mappings' names."""
    sources = {each.name: each.from_stream for each in parts}
    own = {f"{deployment}.{suffix}" for suffix in ("state", "control", "delay")}
    for index, part in enumerate(parts):
        if part.name in taken:
            yield (index, "name"), f"Another part or mapping is called {quoted(part.name)}. Give this one its own."
        taken = taken | {part.name}
        if part.from_stream and part.from_stream not in sources:
            yield (index, "fromStream"), f"No part has that name. {suggestion(part.from_stream, sources, 'names')}"
        elif _in_circle(part.name, sources):
            yield (index, "fromStream"), 'These parts read one another in a circle. Give one a "fromTopic".'
        if reserved := own & {part.to_topic, part.dead_letter_topic}:
            yield (index,), f"{quoted(reserved.pop())} is one of the worker's own topics. Choose another."
        if part.pipeline and part.pipeline.stateful and not transactional:
            yield (index, "pipeline"), f"{part.pipeline.stateful} needs transactions. Set `delivery: exactly_once`."


def _in_circle(name: str, sources: dict[str, str | None]) -> bool:
    source = sources[name]
    for _ in sources:
        if source is None or source == name:
            break
        source = sources.get(source)
    return source == name
