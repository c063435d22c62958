"""What the stages that call a server for each message share: limits, deadlines and retries."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, wait
from itertools import count
from typing import Annotated, Any, TypeVar

from pydantic import Field

from mongezium.errors import Fault, TransientFault
from mongezium.errors.policy import is_retried
from mongezium.registry.values import Count, Seconds, Settings
from mongezium.stages.base import Batch, Environment, Stage
from mongezium.stages.message import Document, Message

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_WATCH_SECONDS = 0.2
# How long after its timeout a write's answer is still awaited, since only that says that it can no longer land.
GRACE_SECONDS = 60.0

# Writes that were given up and are still under way: what each writes to, and until when it is awaited.
# They are the process's, because they outlast a stage that is closed and opened again.
_unsettled: dict[Future[Any], tuple[Hashable, float]] = {}


class Limits(Settings):
    timeout_seconds: Seconds = 30
    """For one attempt, from connecting to the last byte."""
    retries: Annotated[int, Field(ge=0, strict=True)] | None = None
    """Without it there is no end to them, so that an outage rejects nothing."""
    max_bytes: Count = 8 << 20


class UnfitError(Fault):
    """The message is at fault, and follows `onError`."""


class Computing(Stage):
    """Has MongoDB evaluate `expressions` for the batch, then handles its messages one by one."""

    expressions: Document

    def open(self, environment: Environment) -> None:
        super().open(environment)
        environment.evaluator.check_expression(self.expressions)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        outputs: list[Message] = []
        for message, values in self.environment.evaluator.values(self.expressions, messages, batch):
            if batch.halting and any(each.origin <= message.origin for each, _ in batch.rejected):
                break
            try:
                outputs += self.handle(message, values)
            except UnfitError as fault:
                batch.reject(message, fault)
            self.environment.waiting(None)
        return outputs

    def handle(self, message: Message, values: Document) -> list[Message]:
        raise NotImplementedError


class Calling(Computing):
    batch_limit = 32
    limits: Limits

    def call(self, server: str, attempt: Callable[[], T], writes: Hashable = None) -> T:
        """Repeats `attempt` while it raises a `TransientFault` or outlasts the timeout.

        `writes` names what it changes. Its own attempts may overlap, as they are alike, but no earlier call's may.
        """
        if writes:
            self._await_earlier(server, writes)
        fault: Fault | None = None
        pause = _FIRST_PAUSE
        for retried in count():
            outcome = self._watch(attempt, fault, writes)
            error = outcome.exception() if outcome.done() else TimeoutError()
            if isinstance(error, TimeoutError):
                cause = f"{server} did not answer within {self.limits.timeout_seconds:g} s."
                fault = TransientFault("call_timed_out", cause, "Check the server, or raise `timeoutSeconds`.")
            elif isinstance(error, Fault) and is_retried(error):
                fault = error
            else:
                break
            if retried == self.limits.retries:
                raise UnfitError(fault.code, f"{fault.cause} No retries are left.", fault.cure)
            self.environment.pause(pause, fault)
            pause = min(pause * 2, _LONGEST_PAUSE)
        return outcome.result()

    def _await_earlier(self, server: str, writes: Hashable) -> None:
        for outcome, (target, until) in _unsettled.copy().items():
            while target == writes and time.monotonic() < until and not wait([outcome], _WATCH_SECONDS).done:
                cause = f"{server} has yet to answer an earlier write, which could land after this one."
                cure = f"It is awaited until {GRACE_SECONDS:g} s after its timeout. Check the server."
                self.environment.waiting(TransientFault("call_unsettled", cause, cure))

    def _watch(self, attempt: Callable[[], T], fault: Fault | None, writes: Hashable) -> Future[T]:
        """A socket's timeout is per read, and a worker must be able to stop: so the call has a thread of its own."""
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(attempt())
            except Exception as error:
                outcome.set_exception(error)

        deadline = time.monotonic() + self.limits.timeout_seconds
        threading.Thread(target=work, name="stage-call", daemon=True).start()
        try:
            while (left := deadline - time.monotonic()) > 0 and not wait([outcome], min(left, _WATCH_SECONDS)).done:
                self.environment.waiting(fault)
        finally:
            if writes and not outcome.done():
                _unsettled[outcome] = writes, deadline + GRACE_SECONDS
                outcome.add_done_callback(_unsettled.pop)
        return outcome


def read(chunks: Iterable[bytes], limits: Limits, what: str) -> bytes:
    # The deadline ends the thread of an attempt that was given up.
    body, deadline = bytearray(), time.monotonic() + limits.timeout_seconds
    for chunk in chunks:
        body += chunk
        check_size(len(body), limits, what)
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(body)


def check_size(size: int, limits: Limits, what: str) -> None:
    if size > limits.max_bytes:
        raise UnfitError("call_too_large", f"{what} is larger than {limits.max_bytes} bytes.", "Raise `maxBytes`.")


def given(options: Settings, *names: str) -> Document:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def unfit(option: str, expected: str) -> UnfitError:
    cause = f"For this message, `{option}` is not {expected}."
    return UnfitError("stage_failed", cause, "Correct the expression, or leave such messages out with $match.")


def text_of(values: dict[str, Any], option: str) -> str:
    if not isinstance(text := values.get(option), str) or not text:
        raise unfit(option, "text of at least one character")
    return text
