"""Child processes, ports and folders that never outlive the process that made them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mongezium.errors import Fault

HOST = "127.0.0.1"
Command = Sequence[str | Path]


class Watchdog:
    """A shell that leads a new process group, and runs `script` when this process ends in any way.

    It waits on a pipe that only this process writes to, so even SIGKILL sets it off.
    """

    def __init__(self, script: str, *arguments: str | Path) -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' HUP INT TERM; read _; {script}", "mongezium-watchdog", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._shell.pid

    def dismiss(self) -> None:
        """End the watchdog, and whatever is left in its group, without running the script."""
        if self._shell.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, signal.SIGKILL)
            self._shell.communicate()


class Scratch:
    """A private temporary folder."""

    def __init__(self, label: str) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=f"mongezium-{label}-"))
        # The pause lets the servers that write here die first.
        self._watchdog = Watchdog('sleep 1; rm -rf "$1"', self.path)

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._watchdog.dismiss()


class Port:
    """A free loopback port.

    On Linux it stays bound but not listening: a server that sets SO_REUSEADDR can use it, and the kernel
    gives it to nobody else, even while that server is down.
    """

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((HOST, 0))
        self.number: int = self._socket.getsockname()[1]
        if sys.platform != "linux":
            self._socket.close()

    def accepts(self) -> bool:
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((HOST, self.number)) == 0

    def close(self) -> None:
        self._socket.close()


class ServerProcess:
    """One command that can be stopped, killed, frozen and started again. Its output goes to `log_path`."""

    def __init__(
        self,
        name: str,
        command: Command,
        log_path: Path,
        *,
        ready: Callable[[], bool] = lambda: True,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log_path = log_path
        self._ready = ready
        self._env = env
        self._child: subprocess.Popen[bytes] | None = None
        self._watchdog: Watchdog | None = None

    @property
    def pid(self) -> int:
        return self._started().pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def start(self, timeout: float = 120) -> None:
        """Start the command, unless it is running, and wait until it is ready."""
        if self.running:
            return
        self.kill()
        self._watchdog = Watchdog("kill -s KILL 0")
        try:
            with self.log_path.open("ab") as output:
                self._child = subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env=self._env,
                    process_group=self._watchdog.group,
                )
            self.wait_until(self._ready, timeout)
        except BaseException:
            self.kill()
            raise

    def wait_until(self, condition: Callable[[], bool], timeout: float = 120) -> None:
        """Wait for a step of starting up, and give up at once if the process exits."""
        deadline = time.monotonic() + timeout
        while not condition():
            self.check_running()
            if time.monotonic() > deadline:
                raise self._fault(f"was not ready after {timeout:g} s")
            time.sleep(0.05)

    def check_running(self) -> None:
        if not self.running:
            raise self._fault(f"exited with code {self._started().returncode}")

    def wait(self, timeout: float) -> int:
        """Return the exit code, or raise `subprocess.TimeoutExpired`."""
        return self._started().wait(timeout)

    def stop(self, timeout: float = 60) -> int:
        """Send SIGTERM, then SIGKILL after `timeout` seconds, and return the exit code."""
        self._started().terminate()
        self.thaw()
        with suppress(subprocess.TimeoutExpired):
            self.wait(timeout)
        self.kill()
        return self._started().returncode

    def kill(self) -> None:
        """Send SIGKILL to the process and its children, and wait until it is gone."""
        if self._watchdog:
            self._watchdog.dismiss()
        if self._child:
            self._child.kill()
            self._child.wait()

    def freeze(self) -> None:
        """Send SIGSTOP: connections stay open and nothing answers, as in a network partition."""
        self._started().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def _started(self) -> "subprocess.Popen[bytes]":
        if self._child is None:
            raise RuntimeError(f"{self.name} has not been started")
        return self._child

    def _fault(self, what: str) -> Fault:
        return Fault(
            "sandbox_server",
            f"{self.name} {what}. Its log ends:\n{_tail(self.log)}\n",
            "Correct what the log names, and try again.",
        )


def run_tool(what: str, command: Command, cure: str, env: Mapping[str, str] | None = None) -> None:
    """Run one set-up step to its end. `what` completes "The sandbox could not ..."."""
    with tempfile.TemporaryDirectory(prefix="mongezium-tool-") as folder:
        tool = ServerProcess(what, command, Path(folder) / "log", env=env)
        try:
            tool.start()
            if tool.wait(timeout=1800) == 0:
                return
            detail = _tail(tool.log)
        except (OSError, subprocess.TimeoutExpired) as error:
            detail = str(error)
        finally:
            tool.kill()
    raise Fault("sandbox_setup", f"The sandbox could not {what}:\n{detail}\n", cure)


def _tail(text: str) -> str:
    return "\n".join(line[:400] for line in text.strip().splitlines()[-15:])
