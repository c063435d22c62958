"""`$jq`: a script makes any number of messages of each."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import jq

from mongezium.codec.messages import from_json
from mongezium.errors import Fault, TransientFault
from mongezium.registry.problems import quoted
from mongezium.registry.text.document import read_text
from mongezium.registry.values import Seconds, Settings, Text
from mongezium.stages import jq_process
from mongezium.stages.base import Batch, Environment, Place, Stage
from mongezium.stages.message import Message, key_for, to_json

_FILE = re.compile(r"(\.{0,2}/|\w)[\w./-]*\.(jq|jslt)")
_LONG_DIGITS = re.compile(rb"\d{16,}")
_EXACT_UP_TO = 2**53
_ROUNDED = "an integer beyond 2^53 would be rounded"
_REFUSED = ("halt", "halt_error", "halt_error(f)", "input", "inputs", "modulemeta", "get_search_list")
# jq drops definitions that nothing uses, so only a script that calls one of these fails to compile.
_PRELUDE = "".join(f"def {each}: $refused_{each.removesuffix('(f)')}; " for each in _REFUSED)
# jq keeps a number's digits until it calculates with it, which it does in doubles.
_PRELUDE += (
    f'def _exact: if type == "number" and fabs >= {_EXACT_UP_TO} and (tojson | test("^-?[0-9]+$"))'
    f' then error("{_ROUNDED}") else . end; '
)
_PRELUDE += "".join(
    f"def _own{name}(a; b): {name}(a; b); def {name}(a; b): _own{name}(a | _exact; b | _exact) | _exact; "
    for name in ("_plus", "_minus", "_multiply", "_divide", "_mod")
)
# The rest of an error of jq's quotes the message.
_REASON = re.compile(
    rf"{re.escape(_ROUNDED)}|its results are larger than 64 MB|the divisor is zero"
    r"|cannot be (added|subtracted|multiplied|divided|negated|parsed|matched|sorted)"
    r"|Cannot (index|iterate over) (null|boolean|number|string|array|object)|has no (keys|length)"
)


class _Options(Settings):
    script: str | None = None
    file: Text | None = None
    timeout_seconds: Seconds = 5.0


class Jq(Stage):
    def __init__(self, spec: Any, place: Place) -> None:
        if isinstance(spec, str):
            spec = {"file" if _FILE.fullmatch(spec) else "script": spec}
        options = _Options.model_validate(spec)
        script = _script(options, place.folder)
        self._written = script.encode()
        self._runner = _Runner(_program(script), options.timeout_seconds)

    def run(self, messages: list[Message], batch: Batch) -> list[Message]:
        outputs = []
        for message in messages:
            try:
                outputs += self._results(message)
            except ValueError as error:
                cause = f"The script failed on a message: {error}."
                batch.reject(message, Fault("stage_failed", cause, "Make the script safe for such messages."))
                if batch.halting:
                    break
        return outputs

    def close(self) -> None:
        self._runner.stop()

    def _results(self, message: Message) -> list[Message]:
        document = message.document()
        given, outputs = to_json(document), []
        for text in self._runner.run(given, self.environment):
            if _LONG_DIGITS.search(text):
                _check_integers(text, set(_LONG_DIGITS.findall(given + self._written)))
            try:
                output = message.with_raw(from_json(text))
            except ValueError as error:
                raise ValueError(f"a result cannot be a message, since {error}") from None
            new_id = output.document().get("_id")
            is_renamed = new_id is not None and new_id != document.get("_id")
            outputs.append(output.with_key(key_for(new_id)) if is_renamed else output)
        return outputs


def _check_integers(result: bytes, known: set[bytes]) -> None:
    """A large integer that neither the message nor the script holds has been through a double."""

    def check(digits: str) -> None:
        if abs(int(digits)) >= _EXACT_UP_TO and digits.removeprefix("-").encode() not in known:
            raise ValueError(_ROUNDED)

    json.loads(result, parse_int=check)


def _script(options: _Options, folder: Path) -> str:
    if options.file is None and options.script and options.script.strip():
        return options.script
    if options.file is None or options.script is not None:
        raise ValueError('Give a script, or the name of a file that ends in ".jq".')
    try:
        return read_text(folder / options.file)
    except ValueError as error:
        raise ValueError(f"{quoted(options.file)}: {error}") from None


def _program(script: str) -> str:
    if re.match(r"(\s|#.*\n)*+(import|include|module)\b", script):
        raise ValueError("A script cannot read modules or files. Put its definitions in the script.")
    # As text, results keep their digits: the library would make a double of every number.
    program = f"{_PRELUDE}({script}\n) | tojson"
    try:
        # Alone too, or a stray bracket could pair with those around it.
        jq.compile(f"{_PRELUDE}{script}")
        jq.compile(program)
    except ValueError as error:
        if refused := re.search(r"\$refused_(\w+) is not defined", str(error)):
            raise ValueError(f"A script sees only its message, so it cannot use `{refused[1]}`. Remove it.") from None
        reason = re.sub(r"^jq: error: | at <top-level>|, column \d+|:$", "", str(error).partition("\n")[0])
        raise ValueError(f"The script does not compile: {reason}. Correct it.") from None
    return program


class _Runner:
    """The script's process, started when it is first needed and again after it has ended."""

    def __init__(self, program: str, seconds: float) -> None:
        self._seconds = seconds
        self._settings = json.dumps({"program": program, "seconds": seconds, "library": os.path.dirname(jq.__file__)})
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, message: bytes, environment: Environment) -> list[bytes]:
        """ValueError, which quotes nothing, if the script fails."""
        try:
            answer = self._ask(message, environment)
        except BaseException:
            # Or its late answer would be taken for the next message's.
            self.stop()
            raise
        if answer.startswith(b"-"):
            reason = _REASON.search(json.loads(answer[1:]))
            raise ValueError(reason[0] if reason else "it raised an error, whose text may quote the message")
        return answer[1:].split(b"\t") if answer[1:] else []

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()

    def _ask(self, message: bytes, environment: Environment) -> bytes:
        if self._process is None:
            self._process = _start()
            message = self._settings.encode() + b"\n" + message
        process, answer = self._process, bytearray()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(message + b"\n")
            process.stdin.flush()
        # Unlike `select`, this takes any descriptor, however many files are open.
        poller = select.poll()
        poller.register(process.stdout, select.POLLIN)
        while not answer.endswith(b"\n"):
            environment.waiting(None)
            if poller.poll(100):
                if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                    raise self._ending(process.wait())
                answer += chunk
        return bytes(answer[:-1])

    def _ending(self, status: int) -> Exception:
        if status == -signal.SIGPROF:
            return ValueError(f"it did not end within {self._seconds:g} s (`timeoutSeconds`)")
        if status in (-signal.SIGABRT, -signal.SIGSEGV):
            return ValueError("it ran out of memory")
        cause = f"The process that runs a $jq script ended with status {status}."
        return TransientFault("jq_ended", cause, "It is started again. If this goes on, check the machine's memory.")


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", jq_process.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        # Python itself may need this one.
        env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        # Ctrl-C is for the worker, which first finishes its batch.
        start_new_session=True,
    )
