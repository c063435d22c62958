"""Makes each of a topic's records again from its document, and says what would differ."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mongezium.kafka.cluster import Topic
from mongezium.migrate.proof.clues import Clues, operation_in
from mongezium.migrate.proof.encoding import Encoder, NewRecord
from mongezium.migrate.proof.evidence import Evidence
from mongezium.migrate.proof.shapes import schema_differences, shape_differences
from mongezium.migrate.report import Aspect, Difference, TopicReport
from mongezium.records.keys import key_text

_GONE = "no document or change was found that gives them"
_KEY_ONLY = "only the key was compared, since no document or change was found that gives the value"
_CHANGED = "their documents now give other keys, as they would if they had changed since"
_AMBIGUOUS = "they name a document that gives another key, and an id that gives theirs but has no document"
_FOREIGN = "they are from collections that this connector does not send here"
_SHOWN_KEY_CHARACTERS = 300


@dataclass
class Origin:
    """A collection whose records may be on a topic."""

    evidence: Evidence
    encoder: Encoder

    @cached_property
    def pool(self) -> list[NewRecord]:
        """For records that name no document."""
        return [record for events in self.evidence.everything() for record in self.encoder.records(events)]


class Comparison:
    def __init__(self, topic: Topic, origins: Sequence[Origin], written_topics: Collection[str]) -> None:
        """`written_topics` are all those on which the old connector's records were found."""
        self._topic = topic
        self._origins = origins
        self._written_topics = written_topics
        self._differences: dict[tuple[Aspect, str], Difference] = {}
        self._unproven = Counter[str]()
        self._values = 0
        # The records whose keys were made again, and those for which nothing was found.
        self._matched: list[tuple[Clues, NewRecord]] = []
        self._lost: list[Clues] = []
        # Those whose documents give another key, which a change since then may explain.
        self._rekeyed: list[tuple[Clues, NewRecord]] = []

    def report(self, records: Sequence[Clues]) -> TopicReport:
        for each in records:
            self._compare(each)
        self._judge_rekeyed()
        self._judge_lost()
        keys = self._count_placed()
        return TopicReport(
            topic=self._topic.name,
            sampled=len(records),
            keys=keys,
            values=self._values,
            differences=sorted(self._differences.values(), key=lambda each: not each.moves_keys),
            unproven=[f"{count} of {len(records)} records: {why}" for why, count in self._unproven.items()],
        )

    def _compare(self, old: Clues) -> None:
        origins = [each for each in self._origins if old.namespace in (None, each.evidence.spec.namespace)]
        if old.namespace and not origins:
            self._unproven[_FOREIGN] += 1
            return
        made, bare = [], []
        for origin in origins:
            evidence, encode = origin.evidence, origin.encoder.records
            for spellings in old.ids:
                known = [each for each in spellings if evidence.knows(each)]
                for document in known:
                    made += encode(evidence.changes(document) + evidence.imagined(document, old.token))
                # Never for a document that is known: an id of another type could give a key that its own does not.
                for raw_id in () if known else spellings.values():
                    bare += encode(evidence.bare(raw_id, old.token))
        if same := self._same_place(old, made):
            self._matched.append((old, same[0]))
            self._compare_values(old, same)
        elif (same := self._same_place(old, bare)) and made:
            self._unproven[_AMBIGUOUS] += 1
        elif same:
            self._matched.append((old, same[0]))
            self._unproven[_KEY_ONLY] += 1
        elif made:
            self._judge_mismatch(old, made, origins)
        elif same := self._same_place(old, (record for each in origins for record in each.pool)):
            self._matched.append((old, same[0]))
            if alike := [each for each in same if _same_value(old, each)]:
                self._compare_values(old, alike)
            else:
                self._unproven[_KEY_ONLY] += 1
        else:
            self._lost.append(old)

    def _same_place(self, old: Clues, records: Iterable[NewRecord]) -> list[NewRecord]:
        return [each for each in records if each.place == (self._topic.name, old.record.key)]

    def _judge_mismatch(self, old: Clues, made: list[NewRecord], origins: list[Origin]) -> None:
        here = [each for each in made if each.written.topic == self._topic.name]
        if not here:
            # If the old connector writes there too, this topic is from an earlier config, or the document has changed.
            if unused := {each.written.topic for each in made}.difference(self._written_topics):
                self._differ("topic", f"its records would go to topic {min(unused)}", once=True)
            else:
                self._unproven[_FOREIGN] += 1
            return
        new = min(here, key=lambda each: (len(_key_form(old, each)), _distance(old, each)))
        if _key_form(old, new) or _same_value(old, new) or _follows_from_id(old, new, origins):
            self._key_differs(old, new)
        else:
            self._rekeyed.append((old, new))
        self._compare_values(old, here)

    def _judge_rekeyed(self) -> None:
        """Later changes may explain some of a topic's keys. If they had to explain all, the key is made otherwise."""
        for old, new in self._rekeyed:
            if self._matched:
                self._unproven[_CHANGED] += 1
            else:
                self._key_differs(old, new)

    def _judge_lost(self) -> None:
        """Other producers may share a topic, so these count against the keys only if no key at all was made again."""
        pool = [] if self._matched or not self._lost else [one for each in self._origins for one in each.pool]
        here = [each for each in pool if each.written.topic == self._topic.name]
        for old in self._lost:
            if new := next((each for each in here if _same_value(old, each)), None):
                self._key_differs(old, new)
            elif here and all(_key_form(old, each) for each in here):
                self._key_differs(old, here[0], "keys like ")
            else:
                self._unproven[_GONE] += 1

    def _key_differs(self, old: Clues, new: NewRecord, like: str = "") -> None:
        text = f"{like}{_shown(old.record.key)} would become {like}{_shown(new.written.key)}"
        if form := _key_form(old, new):
            text += f" ({form[0]})"
        if not like and (partition := new.partition(self._topic.partitions)) not in (None, old.record.partition):
            text += f", and move from partition {old.record.partition} to {partition}"
        self._differ("key", text, once=True)

    def _compare_values(self, old: Clues, candidates: list[NewRecord]) -> None:
        new = min(candidates, key=lambda each: _distance(old, each))
        differences = _value_differences(old, new)
        self._values += not differences
        before, after = ({name for name, _ in headers} for headers in (old.record.headers, new.written.headers))
        differences += [("headers", f"`{name}` would be missing") for name in sorted(before - after)]
        differences += [("headers", f"`{name}` would be added") for name in sorted(after - before)]
        for aspect, text in differences:
            self._differ(aspect, text)

    def _count_placed(self) -> int:
        count = self._topic.partitions
        moved = [(old, new) for old, new in self._matched if new.partition(count) not in (None, old.record.partition)]
        if moved and (earlier := self._earlier_count(moved)):
            self._unproven[f"they were written when the topic had {earlier} partitions"] += len(moved)
        else:
            for old, new in moved:
                move = f"{_shown(old.record.key)} is in partition {old.record.partition}, and would go to"
                why = "another partitioner placed it, or partitions were added since"
                self._differ("partition", f"{move} {new.partition(count)}: {why}", once=True)
        return len(self._matched) - len(moved)

    def _earlier_count(self, moved: list[tuple[Clues, NewRecord]]) -> int | None:
        """How many partitions the topic had for these, if later records show that the old connector has moved on."""
        since = max(old.record.time for old, _ in moved)
        later = max((old.record.partition for old, _ in self._matched if old.record.time > since), default=0)
        fitting = (
            n for n in range(later, 0, -1) if all(new.partition(n) == old.record.partition for old, new in moved)
        )
        return next(fitting, None)

    def _differ(self, aspect: Aspect, text: str, once: bool = False) -> None:
        """With `once`, the first text is the example for all of its aspect."""
        name = aspect, "" if once else text
        self._differences.setdefault(name, Difference(aspect=aspect, text=text, records=0)).records += 1


def _follows_from_id(old: Clues, new: NewRecord, origins: list[Origin]) -> bool:
    """Whether the new key is the same whatever else its document holds, so that no later change explains it."""
    return new.written.key is not None and any(
        each.place == new.place
        for origin in origins
        for spellings in old.ids
        for document in filter(origin.evidence.knows, spellings)
        for each in origin.encoder.records(origin.evidence.bare(origin.evidence.raw_id(document), old.token))
    )


def _key_form(old: Clues, new: NewRecord) -> list[str]:
    return shape_differences(old.key, new.key) + schema_differences(old.key, new.key)


def _same_value(old: Clues, new: NewRecord) -> bool:
    return old.value.payload is not None and old.value.payload == new.value.payload


def _distance(old: Clues, new: NewRecord) -> tuple[bool, bool, int]:
    """Least for the record of the same change, among those that a document gives."""
    other_kind = (old.record.value is None) != (new.written.value is None)
    return other_kind, operation_in(old.value) != operation_in(new.value), len(_value_differences(old, new))


def _value_differences(old: Clues, new: NewRecord) -> list[tuple[Aspect, str]]:
    if (old.record.value is None) != (new.written.value is None):
        text = "a tombstone would not be written" if old.record.value is None else "it would be a tombstone"
        return [("value", text)]
    found: list[tuple[Aspect, str]] = [("value", each) for each in shape_differences(old.value, new.value)]
    return found + [("schema", each) for each in schema_differences(old.value, new.value)]


def _shown(key: bytes | None) -> str:
    text = "no key" if key is None else key_text(key)
    half = _SHOWN_KEY_CHARACTERS // 2
    return text if len(text) <= _SHOWN_KEY_CHARACTERS else f"{text[:half]}...{text[-half:]}"
