"""A mapping's `eventPipeline` and `snapshotPipeline`.

They run on batches that have been read, and not in the cursor. So no stage can hide a drop, alter a resume token or
affect another mapping. The worker decides a plain `$match` itself, and asks MongoDB about everything else.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress, takewhile

from pymongo.errors import DocumentTooLarge, OperationFailure

from mongezium.capture.read.conditions import matcher_for
from mongezium.capture.read.events import DOCUMENT, Event
from mongezium.codec import rawbson
from mongezium.codec.matching import Verdict
from mongezium.codec.messages import Path, excerpts
from mongezium.codec.transcode import Style, extract
from mongezium.errors import Fault
from mongezium.errors.rules import EXPRESSION_FAILED, UNKNOWN, explain
from mongezium.mongo.connection import Client
from mongezium.mongo.given import aggregate, aggregate_each, refusal
from mongezium.registry import Mapping
from mongezium.registry.options.server_stages import SPLIT, Stage, name_of, reshapes
from mongezium.registry.queries import extended_json

_CONTENT = ("fullDocument", "fullDocumentBeforeChange", "updateDescription")
_IDENTITY = ("operationType", "ns", "documentKey")
_IMAGES = frozenset({"fullDocument", "fullDocumentBeforeChange"})
# The member that numbers the documents which are sent to be matched.
_INDEX = "mongeziumIndex"
_DELETE = rawbson.raw("delete")
_READ = ((("operationType",), Style.TEXT), (("fullDocument",), Style.RAW))


class _Stages:
    def __init__(self, client: Client, namespace: str, setting: str, stages: tuple[Stage, ...]) -> None:
        self.reshapes = reshapes(stages)
        self._client = client
        self._db = namespace.partition(".")[0]
        self._where = f"{namespace}: its `{setting}`"
        self._stages = [extended_json(each) for each in stages if name_of(each) != SPLIT]
        if reason := refusal(client, self._db, self._stages):
            raise Fault("pipeline_invalid", f"{self._where} is refused by MongoDB: {reason}.", "Correct that stage.")
        queries = [each["$match"] for each in takewhile(lambda each: "$match" in each, self._stages)]
        self._only_matches = len(queries) == len(self._stages)
        self._matcher = matcher_for({"$and": queries})
        self._paths = _paths_read({"$and": queries}) if self._only_matches else None
        # The top-level members that can make a difference. None stands for all.
        self.members = None if self._paths is None else {path[0] for path in self._paths}

    def passing(self, documents: list[bytes]) -> list[Verdict]:
        """Whether each is kept, by stages that do not reshape."""
        verdicts = self._verdicts(documents)
        if self._only_matches and None not in verdicts:
            return verdicts
        doubtful = [index for index, each in enumerate(verdicts) if each is None or (each and not self._only_matches)]
        with self._explained():
            passed = self._passed([documents[index] for index in doubtful])
        for place, index in enumerate(doubtful):
            verdicts[index] = place in passed
        return verdicts

    def outputs(self, documents: list[bytes]) -> list[list[bytes]]:
        """What comes of each."""
        if not self.reshapes:
            return [[each] if passes else [] for each, passes in zip(documents, self.passing(documents), strict=True)]
        sent = [each is not False for each in self._verdicts(documents)]
        with self._explained():
            outputs = iter(aggregate_each(self._client, self._db, list(compress(documents, sent)), self._stages))
        return [next(outputs) if each else [] for each in sent]

    def _verdicts(self, documents: list[bytes]) -> list[Verdict]:
        """Of the `$match` stages that come first."""
        return self._matcher.verdicts(documents) if self._matcher else [None] * len(documents)

    def _passed(self, documents: list[bytes]) -> set[int]:
        """The indexes of those that MongoDB keeps."""
        if self._paths is not None:
            stages = [*self._stages, {"$project": {"_id": 0, _INDEX: 1}}]
            found = aggregate(self._client, self._db, excerpts(documents, self._paths, _INDEX), stages)
            return {index for (index,) in extract(found, [((_INDEX,), Style.INT)])}
        passed = set(aggregate(self._client, self._db, documents, self._stages))
        if passed <= set(documents):
            return {index for index, each in enumerate(documents) if each in passed}
        # MongoDB has respelled one, so it cannot be told from the others by its bytes.
        outputs = aggregate_each(self._client, self._db, documents, self._stages)
        return {index for index, each in enumerate(outputs) if each}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DocumentTooLarge:
            raise self.failure("cannot be given an event of more than 16 MB", "Use `filter` and `fields`.") from None
        except OperationFailure as error:
            if explain(error).code not in (UNKNOWN, EXPRESSION_FAILED):
                raise
            # MongoDB's own text quotes the values, which may be secret.
            cure = "Make its stages safe for every document, such as with $convert's onError."
            raise self.failure(f"failed on a document, with MongoDB's error {error.code}", cure) from None

    def failure(self, what: str, cure: str) -> Fault:
        return Fault("pipeline_failed", f"{self._where} {what}.", f"{cure} Nothing is lost meanwhile.")


class EventStages:
    def __init__(self, client: Client, namespace: str, mapping: Mapping) -> None:
        self._mapping = mapping
        self._stages = _Stages(client, namespace, "eventPipeline", mapping.event_pipeline)
        self._amends = not {"$project", "$replaceRoot", "$replaceWith"} & set(map(name_of, mapping.event_pipeline))

    def applied(self, events: list[bytes]) -> list[bytes]:
        given, refused = self._as_given(events)
        if not (refused or self._stages.reshapes):
            return list(compress(events, self._stages.passing(given)))
        outputs = iter(self._stages.outputs([each for index, each in enumerate(given) if index not in refused]))
        passed = []
        for index, event in enumerate(events):
            if index in refused:
                passed.append(event)
            elif made := next(outputs):
                passed.append(self._reshaped(rawbson.elements(event), made[0]) if self._stages.reshapes else event)
        return passed

    def _as_given(self, events: list[bytes]) -> tuple[list[bytes], set[int]]:
        """With only the images that the format's own connector would have asked for.

        Also the indexes of the events that the format will refuse, which no stage may hide.
        """
        mapping, read = self._mapping, self._stages.members
        if mapping.format == "change_stream":
            from mongezium.records.formats.change_stream.shown import as_shown, lacking_required_images

            return as_shown(mapping, events, read), lacking_required_images(mapping, events)
        if (mapping.debezium.before and mapping.debezium.after) or (read is not None and _IMAGES.isdisjoint(read)):
            return events, set()
        return list(map(self._with_wanted_images, events)), set()

    def _with_wanted_images(self, event: bytes) -> bytes:
        fields, wanted = rawbson.elements(event), self._mapping.debezium
        if not wanted.before:
            fields.pop("fullDocumentBeforeChange", None)
        if not wanted.after and "updateDescription" in fields:
            fields.pop("fullDocument", None)
        return rawbson.document(fields)

    def _reshaped(self, event: Event, output: bytes) -> bytes:
        kept = {name: value for name, value in event.items() if name not in _CONTENT}
        if self._mapping.format == "change_stream":
            in_place = self._amends and event["operationType"] == _DELETE
            return rawbson.document(kept | {"shown": DOCUMENT + (_with_document_first(output) if in_place else output)})
        made = rawbson.elements(output)
        if changed := next((name for name in _IDENTITY if made.get(name, event[name]) != event[name]), None):
            raise self._stages.failure(f"changes an event's `{changed}`", "Change keys and topics with `transforms`.")
        return rawbson.document(kept | {name: made[name] for name in _CONTENT if name in made})


class SnapshotStages:
    def __init__(self, client: Client, namespace: str, mapping: Mapping) -> None:
        self._stages = _Stages(client, namespace, "snapshotPipeline", mapping.snapshot_pipeline)

    def applied(self, events: list[bytes]) -> list[bytes]:
        """Each output keeps the key of the document that it comes from. A sweep's deletes pass unchanged."""
        rows = extract(events, _READ)
        outputs = iter(self._stages.outputs([document[1:] for operation, document in rows if operation == "read"]))
        made = []
        for event, (operation, _) in zip(events, rows, strict=True):
            if operation != "read":
                made.append(event)
            else:
                fields = rawbson.elements(event)
                made += [rawbson.document(fields | {"fullDocument": DOCUMENT + each}) for each in next(outputs)]
        return made


def _paths_read(query: Stage) -> list[Path] | None:
    """None where documents must be sent whole."""
    from mongezium.stages.query_paths import paths_read

    paths = paths_read(query)
    return None if paths is None or any(path[0] == _INDEX for path in paths) else paths


def _with_document_first(delete: bytes) -> bytes:
    """Inside a cursor, a delete has an empty place before `ns`, which a `fullDocument` that a stage adds would take."""
    members = rawbson.elements(delete)
    if not members.keys() >= {"fullDocument", "ns"}:
        return delete
    names = [name for name in members if name != "fullDocument"]
    names.insert(names.index("ns"), "fullDocument")
    return rawbson.document({name: members[name] for name in names})
