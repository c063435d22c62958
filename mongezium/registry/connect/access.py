"""What settings sent over HTTP may read on the worker: nothing but what its two allow-lists name."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote_plus

from mongezium.registry.problems import quoted
from mongezium.registry.secrets import Reference

ALLOW_ENV = "MONGEZIUM_ALLOW_ENV"
ALLOW_FILES = "MONGEZIUM_ALLOW_FILES"
# Mapping keys that are refused over HTTP, whichever connector class they come from.
FILE_ONLY = ("pipeline",)
PLACEHOLDER = re.compile(r"\$\{(\w+):([^}]*)\}")

# The others log in with the worker's own cloud identity or Kerberos ticket.
_SELF_CONTAINED_LOGINS = ("DEFAULT", "SCRAM-SHA-1", "SCRAM-SHA-256", "PLAIN", "MONGODB-X509")


def filled(text: str) -> str:
    """Replace `${env:NAME}`, `${file:path}` and `${file:path:key}`. Raises ValueError with cause and cure."""
    return PLACEHOLDER.sub(lambda match: _provided(match[1], match[2]), text)


def check_url(url: str) -> None:
    """Call this before the driver sees the URL: merely parsing it opens the files that it names."""
    for host in url_hosts(url):
        if "/" in (path := unquote_plus(host)) or path.lower().endswith(".sock"):
            _require_file(path)
    for option, value in url_options(url):
        if option.endswith("file"):
            _require_file(value)
        elif option == "authmechanism" and value.upper() not in _SELF_CONTAINED_LOGINS and not _env_allows(value):
            cause = f"authMechanism {quoted(value)} could log in with the worker's own credentials."
            raise ValueError(f"{cause} Add its name to {ALLOW_ENV} on every worker, or use a registry connection.")


def url_hosts(url: str) -> list[str]:
    authority = re.split(r"[/?]", url.strip().split("://", 1)[-1], maxsplit=1)[0]
    return authority.rpartition("@")[2].split(",")


def url_options(url: str) -> list[tuple[str, str]]:
    pairs = (each.partition("=") for each in re.split(r"[&;?]", url.strip())[1:])
    return [(unquote_plus(name).strip().lower(), unquote_plus(value)) for name, equals, value in pairs if equals]


def _provided(provider: str, subject: str) -> str:
    if provider == "env":
        if not _env_allows(subject):
            cause = f"Settings sent over HTTP may not read the variable {quoted(subject)}."
            raise ValueError(f"{cause} Add it to {ALLOW_ENV} on every worker.")
        return Reference.model_construct(type="env", key=subject).resolve(Path()).value
    if provider == "file":
        path, _, key = subject.partition(":")
        _require_file(path)
        return Reference.model_construct(type="file", path=path, key=key or None).resolve(Path()).value
    raise ValueError(f"There is no provider {quoted(provider)}. Use ${{env:NAME}} or ${{file:path:key}}.")


def _entries(variable: str) -> list[str]:
    return [entry for each in os.environ.get(variable, "").split(",") if (entry := each.strip())]


def _env_allows(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _entries(ALLOW_ENV))


def _require_file(path: str) -> None:
    if os.path.isabs(path) and "\0" not in path:
        # Links and `..` are followed first, so that neither leads out of an allowed folder.
        real = Path(os.path.realpath(path))
        if any(real.is_relative_to(os.path.realpath(each)) for each in _entries(ALLOW_FILES)):
            return
    cause = f"Settings sent over HTTP may not open {quoted(path)}."
    raise ValueError(f"{cause} Give an absolute path, and add it or its folder to {ALLOW_FILES} on every worker.")
