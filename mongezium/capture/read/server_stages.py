"""A mapping's `eventPipeline` and `snapshotPipeline`.

They run on batches that have been read, and not in the cursor. So no stage can hide a drop, alter a resume token or
affect another mapping.
"""

from pymongo.errors import DocumentTooLarge, OperationFailure

from mongezium.capture.read.events import DOCUMENT, Event
from mongezium.codec import rawbson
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

    def outputs(self, documents: list[bytes]) -> list[list[bytes]]:
        """What comes of each."""
        try:
            if self.reshapes:
                return aggregate_each(self._client, self._db, documents, self._stages)
            passed = set(aggregate(self._client, self._db, documents, self._stages))
            if not passed <= set(documents):
                # MongoDB has respelled one, so it cannot be told from the others by its bytes.
                return aggregate_each(self._client, self._db, documents, self._stages)
            return [[each] if each in passed else [] for each in documents]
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
        given = [self._as_given(each) for each in events]
        outputs = iter(self._stages.outputs([each for each in given if each]))
        passed = []
        for event, shown in zip(events, given, strict=True):
            if shown is None:
                passed.append(event)
            elif made := next(outputs):
                passed.append(self._reshaped(rawbson.elements(event), made[0]) if self._stages.reshapes else event)
        return passed

    def _as_given(self, event: bytes) -> bytes | None:
        """With only the images that the format's own connector would have asked for.

        None for an event that the format will refuse, which no stage may hide.
        """
        mapping = self._mapping
        if mapping.format == "change_stream":
            from mongezium.records.formats.change_stream.shown import as_shown, lacks_required_image

            return None if lacks_required_image(mapping, event) else as_shown(mapping, event)
        if mapping.debezium.before and mapping.debezium.after:
            return event
        fields = rawbson.elements(event)
        if not mapping.debezium.before:
            fields.pop("fullDocumentBeforeChange", None)
        if not mapping.debezium.after and "updateDescription" in fields:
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


def _with_document_first(delete: bytes) -> bytes:
    """Inside a cursor, a delete has an empty place before `ns`, which a `fullDocument` that a stage adds would take."""
    members = rawbson.elements(delete)
    if not members.keys() >= {"fullDocument", "ns"}:
        return delete
    names = [name for name in members if name != "fullDocument"]
    names.insert(names.index("ns"), "fullDocument")
    return rawbson.document({name: members[name] for name in names})
