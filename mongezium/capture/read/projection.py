"""A mapping's `fields`, as the rules that hide values."""

from mongezium.codec.hiding import SENT, Hider, Rule
from mongezium.registry.options.selection import Fields


class Projection:
    def __init__(self, fields: Fields) -> None:
        self.rule = Rule(fields.include is None)
        # Longer paths first, so that a shorter one, which covers them, has the last word.
        for path in sorted(() if fields.include is None else (*fields.include, "_id"), key=len, reverse=True):
            self._set(path, Rule(True))
        for path in sorted(fields.exclude, key=len, reverse=True):
            self._set(path, Rule(False))
        for path in fields.mask:
            if not (rule := self._rule_of(path)).dropped and not rule.masked:
                self._set(path, Rule(False, masked=True))
        self._hider = Hider(self.rule)

    def hides(self, path: str) -> bool:
        return self._rule_of(path) != SENT

    def events(self, events: list[bytes]) -> list[bytes]:
        return self._hider.apply(events)

    def _set(self, path: str, rule: Rule) -> None:
        *parents, last = path.encode().split(b".")
        holder = self.rule
        for name in parents:
            holder = holder.inner.setdefault(name, Rule(holder.sent))
        holder.inner[last] = rule

    def _rule_of(self, path: str) -> Rule:
        rule = self.rule
        for name in path.encode().split(b"."):
            rule = rule.below(name)
        return rule
