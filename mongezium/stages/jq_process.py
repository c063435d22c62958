"""The process that runs one jq script. jq cannot be interrupted, and aborts when it runs out of memory.

It reads a line of settings, and then a line for each message. It answers each message with one line:
`+` and the results between tabs, or `-` and jq's error as JSON.
"""

import json
import os
import resource
import signal
import sys
from typing import Any

_MEMORY_BYTES = 1 << 30
_RESULT_BYTES = 64 << 20


def _answer(program: Any, message: str) -> str:
    results, size = [], 0
    try:
        for result in program.input_text(message):
            results.append(result)
            if (size := size + len(result) + 64) > _RESULT_BYTES:
                raise ValueError("its results are larger than 64 MB")
    except ValueError as error:
        return "-" + json.dumps(str(error)[:10_000])
    return "+" + "\t".join(results)


def _serve() -> None:
    os.environ.clear()
    settings = json.loads(sys.stdin.buffer.readline())
    sys.path.append(settings["library"])
    import jq

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    program = jq.compile(settings["program"])
    for line in sys.stdin.buffer:
        # The signal ends the process. It counts processor time, so a busy machine rejects no message.
        signal.setitimer(signal.ITIMER_PROF, settings["seconds"])
        sys.stdout.buffer.write(_answer(program, line.decode()).encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
