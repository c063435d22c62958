"""Runs users' regular expressions within a time limit.

They are written in the syntax of `re`, which cannot be interrupted, and are run by `regex`, which can.
"""

from __future__ import annotations

import re
import threading
import time
import warnings
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any, TypeAlias

import regex

from mongezium.errors import Fault
from mongezium.registry.problems import quoted

# An expression has this much processor time for all names together, and earns a little more with each new name.
_SECONDS, _SECONDS_PER_NAME = 1.0, 0.001
_MOST_ANSWERS = 100_000
_MOST_ADDED_STEPS = 20_000
_REPEATS = (_parser.MAX_REPEAT, _parser.MIN_REPEAT, _parser.POSSESSIVE_REPEAT)
_TOKEN = re.compile(r"\\N\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{[0-9]*+,?[0-9]*+\}|.", re.S)

Match: TypeAlias = "regex.Match[str]"


class TooSlow(Fault):
    def __init__(self, pattern: str, text: str) -> None:
        super().__init__(
            "pattern_too_slow",
            f"The regular expression {quoted(pattern)} takes too long to match {quoted(text)}.",
            r"Rewrite it so that a name can match in only one way, such as \w+ in place of (\w|_)+.",
        )


class Unusable(ValueError):
    """`re` accepts the expression, but it cannot be run here."""


def fullmatch(pattern: str, text: str) -> Match | None:
    return _expression(pattern).answer("fullmatch", text)


def match(pattern: str, text: str) -> Match | None:
    return _expression(pattern).answer("match", text)


def search(pattern: str, text: str) -> Match | None:
    return _expression(pattern).answer("search", text)


def check(pattern: str) -> None:
    """For a pattern that `re` accepts. Raises `Unusable`."""
    _expression(pattern)


class _Expression:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._compiled = _compiled(pattern)
        self._seconds_left = _SECONDS
        # The worker asks again at every refresh. False stands for a name on which the time ran out.
        self._answers: dict[tuple[str, str], Match | bool | None] = {}
        self._lock = threading.Lock()

    def answer(self, method: str, text: str) -> Match | None:
        with self._lock:
            if (method, text) not in self._answers:
                if len(self._answers) >= _MOST_ANSWERS:
                    self._answers.clear()
                self._answers[method, text] = self._run(method, text)
            answer = self._answers[method, text]
        if isinstance(answer, bool):
            raise TooSlow(self._pattern, text)
        return answer

    def _run(self, method: str, text: str) -> Match | bool | None:
        self._seconds_left = min(_SECONDS, max(0, self._seconds_left) + _SECONDS_PER_NAME)
        # The library counts every thread's time, so a timeout is believed only once this thread has used it up.
        while self._seconds_left > 0:
            began = time.thread_time()
            try:
                found: Match | None = getattr(self._compiled, method)(text, timeout=self._seconds_left)
                return found
            except TimeoutError:
                continue
            finally:
                self._seconds_left -= time.thread_time() - began
        return False


_expression = lru_cache(maxsize=4096)(_Expression)


def _compiled(pattern: str) -> regex.Pattern[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            steps = _steps(_parser.parse(pattern))
        # `regex` writes out each repeat's least count as it compiles, for which it has no time limit.
        if steps > _MOST_ADDED_STEPS + 4 * len(pattern):
            raise Unusable(f"{quoted(pattern)} repeats too much. Use smaller counts, and fewer nested repeats.")
        return regex.compile("".join(map(_literal, _TOKEN.findall(pattern))), regex.VERSION0, cache_pattern=False)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise Unusable(f"{quoted(pattern)} cannot be run: {error}. Simplify it.") from None


def _literal(token: str) -> str:
    """What is plain text to `re`, and a fuzzy match or a POSIX class to `regex`."""
    if token.startswith("["):
        return "[" + re.sub(r"(\\.)|\[", lambda found: found[1] or r"\[", token[1:], flags=re.S)
    return f"\\{token}" if token in ("{", "{}") else token


def _steps(node: Any) -> int:
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return 0
    if isinstance(node, tuple) and any(node[0] is each for each in _REPEATS):
        least, _, repeated = node[1]
        return int(least + 1) * (1 + _steps(repeated))
    return isinstance(node, tuple) + sum(map(_steps, node))
