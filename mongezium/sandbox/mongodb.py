"""One real mongod: a replica set of one member, unless it is asked to be standalone."""

import re
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from pymongo import MongoClient
from pymongo.errors import ConnectionFailure

from mongezium.errors import Fault
from mongezium.sandbox.conda import conda_prefix
from mongezium.sandbox.process import HOST, Command
from mongezium.sandbox.service import Service
from mongezium.sandbox.tls import self_signed

DEFAULT_VERSION = "8.0"
REPLICA_SET = "rs0"


def mongodb_prefix(version: str = DEFAULT_VERSION) -> Path:
    """Return the folder whose bin/ holds mongod and mongos."""
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
        raise Fault("sandbox_option", f"{version!r} is not a MongoDB version.", "Write one such as 8.0.")
    return conda_prefix(f"mongodb-{version}", f"mongodb {version}.*")


class MongoDB(Service):
    """With `auth`, `uri` logs in as a root user; with `tls`, it trusts `ca_file`.

    `oplog_mb` also makes checkpoints frequent, since mongod truncates the oplog only behind one.
    `test_commands` allows fail points.
    """

    name = "MongoDB"

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        oplog_mb: int | None = None,
        standalone: bool = False,
        replica_set: str = REPLICA_SET,
        auth: bool = False,
        tls: bool = False,
        test_commands: bool = False,
        cache_gb: float = 0.5,
        extra_args: Sequence[str] = (),
    ) -> None:
        self.version = version
        self.standalone = standalone
        self.replica_set = replica_set
        self.auth = auth
        self.tls = tls
        self.username = "root"
        self.password = secrets.token_hex(12)
        self.ca_file: Path | None = None
        self._arguments = ["--wiredTigerCacheSizeGB", str(cache_gb), *extra_args]
        if not standalone:
            self._arguments += ["--replSet", replica_set, "--oplogSize", str(oplog_mb or 2048)]
        if oplog_mb:
            self._arguments += ["--syncdelay", "1"]
        if test_commands:
            self._arguments += ["--setParameter", "enableTestCommands=1"]

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def uri(self) -> str:
        return self.uri_for(self.username, self.password) if self.auth else self.uri_for()

    def uri_for(self, username: str | None = None, password: str = "") -> str:
        """The address for a user of the `admin` database, or for no user."""
        login = f"{quote(username, safe='')}:{quote(password, safe='')}@" if username else ""
        options = {} if self.standalone else {"replicaSet": self.replica_set}
        if self.ca_file:
            options |= {"tls": "true", "tlsCAFile": str(self.ca_file)}
        return f"mongodb://{login}{self.address}/?{urlencode(options, quote_via=quote)}".rstrip("?")

    def back_up(self) -> None:
        """Copy the data folder, as a disk snapshot would. The server must be frozen or down."""
        backup = self.directory / "backup"
        shutil.rmtree(backup, ignore_errors=True)
        # Those are 100 MB each, and hold nothing yet.
        shutil.copytree(self.directory / "data", backup, ignore=shutil.ignore_patterns("WiredTigerPreplog.*"))

    def restore(self) -> None:
        """Kill the server and put the copy back. `start` then serves it."""
        self.kill()
        shutil.rmtree(self.directory / "data")
        (self.directory / "backup").rename(self.directory / "data")

    def _prepare(self) -> Command:
        prefix = mongodb_prefix(self.version)
        data = self.directory / "data"
        data.mkdir()
        return [
            *(prefix / "bin/mongod", "--dbpath", data, "--bind_ip", HOST, "--port", str(self.port)),
            *("--nounixsocket", "--setParameter", "diagnosticDataCollectionEnabled=false"),
            *self._auth_arguments(),
            *self._tls_arguments(prefix),
            *self._arguments,
        ]

    def _auth_arguments(self) -> Command:
        if not self.auth:
            return []
        key_file = self.directory / "members.key"
        key_file.touch(mode=0o600)
        key_file.write_text(secrets.token_hex(32))
        return ["--auth", "--keyFile", key_file]

    def _tls_arguments(self, prefix: Path) -> Command:
        if not self.tls:
            return []
        self.ca_file, server_file = self_signed(prefix, self.directory)
        return [
            *("--tlsMode", "requireTLS", "--tlsCertificateKeyFile", server_file),
            *("--tlsCAFile", self.ca_file, "--tlsAllowConnectionsWithoutCertificates"),
        ]

    def _initialise(self) -> None:
        if not self.standalone:
            members = [{"_id": 0, "host": self.address}]
            self.command("replSetInitiate", {"_id": self.replica_set, "members": members})
        if self.auth:
            self.process.wait_until(self._serving)
            self.command("createUser", self.username, pwd=self.password, roles=["root"])

    def _serving(self) -> bool:
        try:
            return bool(self.command("hello")["isWritablePrimary"])
        except ConnectionFailure:
            return False

    def command(self, name: str, value: object = 1, **fields: Any) -> dict[str, Any]:
        """Run an admin command on this very server, without logging in."""
        # A new client each time: one made before replSetInitiate keeps a stale view of the server.
        options: dict[str, Any] = {"tls": True, "tlsCAFile": str(self.ca_file)} if self.ca_file else {}
        client: MongoClient[dict[str, Any]]
        with MongoClient(HOST, self.port, directConnection=True, **options) as client:
            return client.admin.command({name: value, **fields})
