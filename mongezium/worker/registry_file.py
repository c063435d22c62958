"""Notices edits to the registry file and to the secret files that it names."""

import logging
import time
from pathlib import Path

from mongezium.capture.buffer.files import SpoolDirectory
from mongezium.delivery.status import Error, Json
from mongezium.errors import Fault
from mongezium.kafka.settings import KafkaSettings
from mongezium.registry import Registry
from mongezium.worker.loading import load

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 3.0

_Stamp = tuple[int, int, int] | None


def _stamp(path: Path) -> _Stamp:
    # `stat` follows links, so a Kubernetes volume's swap of its `..data` link shows as another inode.
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


class RegistryFile:
    """The last valid registry. An invalid edit leaves it in force."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.fault: Fault | None = None
        self._stamps = {path: _stamp(path)}
        self.registry: Registry = load(path)
        self.kafka = KafkaSettings.of(self.registry)
        self.spool: SpoolDirectory | None = None
        self.spool = self._spool_for(self.registry)
        self._loaded_at = time.time()
        self._reloads = 0
        self._checked_at = time.monotonic()
        self._forced = False
        self._seen = self._stamps

    def force(self) -> None:
        self._forced = True

    def poll(self) -> bool:
        """Returns whether another registry is now in force."""
        # A missing secret file is not among the watched ones, so an invalid registry is simply tried again.
        waited = time.monotonic() - self._checked_at
        if not self._forced and waited < _POLL_SECONDS:
            return False
        stamps = {path: _stamp(path) for path in (self.path, *self.registry.secret_files())}
        # A file is read once it has been still for a poll: half of a YAML file can be a valid, shorter registry.
        still, self._seen = stamps == self._seen, stamps
        due = self._forced or (still and (stamps != self._stamps or (self.fault and waited > _RETRY_SECONDS)))
        if due or not self.fault or not still:
            self._checked_at = time.monotonic()
        if not due:
            return False
        self._forced, self._stamps = False, stamps
        return self._load()

    def describe(self) -> Json:
        return {
            "file": str(self.path),
            "loadedAt": self._loaded_at,
            "reloads": self._reloads,
            "error": error.describe() if (error := Error.of(self.fault)) else None,
        }

    def _spool_for(self, registry: Registry) -> SpoolDirectory | None:
        if registry.spool is None:
            return None
        path = (self.path.parent / registry.spool.directory).absolute()
        spool = self.spool if self.spool and self.spool.path == path else SpoolDirectory(path, registry.spool.max_bytes)
        spool.max_bytes = registry.spool.max_bytes
        return spool

    def _load(self) -> bool:
        try:
            registry = load(self.path)
            kafka = self.kafka if registry == self.registry else KafkaSettings.of(registry)
            spool = self._spool_for(registry)
        except Fault as fault:
            if str(fault) != str(self.fault):
                log.error(
                    "The edited registry is not used, and the last valid one runs on. %s",
                    fault,
                    extra={"code": fault.code},
                )
            self.fault = fault
            return False
        if self.fault:
            log.info("The registry is valid again.")
        self.fault = None
        if registry == self.registry:
            return False
        self.registry, self.kafka, self.spool = registry, kafka, spool
        self._loaded_at, self._reloads = time.time(), self._reloads + 1
        log.info("Registry %s is reloaded.", self.path)
        return True
