"""What settings sent over HTTP may read on the worker: nothing but what its two allow-lists name."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote_plus

from mongezium.connect import kubernetes
from mongezium.registry.problems import quoted
from mongezium.registry.secrets import Reference, Resolved
from mongezium.registry.text.document import Document, read_text
from mongezium.registry.text.properties_text import read_properties

ALLOW_ENV = "MONGEZIUM_ALLOW_ENV"
ALLOW_FILES = "MONGEZIUM_ALLOW_FILES"
# Mapping keys that are refused over HTTP, whichever connector class they come from.
FILE_ONLY = ("pipeline",)
PLACEHOLDER = re.compile(r"\$\{(\w+):([^}]*)\}")

# The others log in with the worker's own cloud identity or Kerberos ticket.
_SELF_CONTAINED_LOGINS = ("DEFAULT", "SCRAM-SHA-1", "SCRAM-SHA-256", "PLAIN", "MONGODB-X509")


@dataclass
class Trust:
    # Where a relative path starts.
    folder: Path
    files_read: list[Path] = field(default_factory=list)


_trust = ContextVar[Trust | None]("trust", default=None)


@contextmanager
def trusted(folder: Path) -> Iterator[Trust]:
    """Lift the allow-lists in this thread, for the operator's own file."""
    trust = Trust(folder)
    token = _trust.set(trust)
    try:
        yield trust
    finally:
        _trust.reset(token)


def filled(text: str) -> str:
    """Replace placeholders such as `${env:NAME}` and `${file:path:key}`. Raises ValueError with cause and cure."""
    return PLACEHOLDER.sub(lambda match: _provided(match[1], match[2]), text)


def check_placeholders(text: str) -> None:
    """Raises ValueError for one that could not be filled in on any machine. It reads no value."""
    for provider, subject in PLACEHOLDER.findall(text):
        reference(provider, subject)


def check_url(url: str) -> None:
    """Call this before the driver sees the URL: merely parsing it opens the files that it names."""
    for host in url_hosts(url):
        if "/" in (path := unquote_plus(host)) or path.lower().endswith(".sock"):
            require_file(path)
    for option, value in url_options(url):
        if option.endswith("file"):
            require_file(value)
        elif option == "authmechanism" and value.upper() not in _SELF_CONTAINED_LOGINS and not _env_allows(value):
            cause = f"authMechanism {quoted(value)} could log in with the worker's own credentials."
            raise ValueError(f"{cause} Add its name to {ALLOW_ENV} on every worker, or use a registry connection.")


def url_hosts(url: str) -> list[str]:
    authority = re.split(r"[/?]", url.strip().split("://", 1)[-1], maxsplit=1)[0]
    return authority.rpartition("@")[2].split(",")


def url_options(url: str) -> list[tuple[str, str]]:
    pairs = (each.partition("=") for each in re.split(r"[&;?]", url.strip())[1:])
    return [(unquote_plus(name).strip().lower(), unquote_plus(value)) for name, equals, value in pairs if equals]


def reference(provider: str, subject: str) -> Reference:
    """A placeholder as the registry would write it."""
    path, _, key = subject.partition(":")
    if provider == "env":
        return Reference.model_construct(type="env", key=subject.removeprefix(":"))
    if provider in kubernetes.PROVIDERS:
        variable, files = kubernetes.places(provider, subject)
        mounted = next((each for each in files if _file_allows(each) and os.path.isfile(each)), None)
        if mounted and not (_env_allows(variable) and variable in os.environ):
            return Reference.model_construct(type="file", path=mounted)
        return Reference.model_construct(type="env", key=variable)
    if provider == "file":
        return Reference.model_construct(type="file", path=path, key=key or None)
    if provider in ("dir", "directory"):
        return Reference.model_construct(type="file", path=os.path.join(path, key))
    cure = "Use ${env:NAME}, ${file:path:key}, ${directory:path:file}, ${secrets:name:key} or ${configmaps:name:key}."
    raise ValueError(f"There is no provider {quoted(provider)}. {cure}")


def _provided(provider: str, subject: str) -> str:
    source, trust = reference(provider, subject), _trust.get()
    if source.type == "file":
        require_file(source.path or "")
    elif provider in kubernetes.PROVIDERS and not (_env_allows(source.key or "") and source.key in os.environ):
        allow = "" if trust else f" Over HTTP, {ALLOW_FILES} or {ALLOW_ENV} must also allow it."
        raise ValueError(kubernetes.how_to_provide(provider, subject) + allow)
    elif not _env_allows(source.key or ""):
        cause = f"Settings sent over HTTP may not read the variable {quoted(source.key)}."
        raise ValueError(f"{cause} Add it to {ALLOW_ENV} on every worker.")
    folder = trust.folder if trust else Path()
    if source.path and source.key:
        resolved = _property((folder / source.path).absolute(), source.key)
    else:
        resolved = source.resolve(folder)
    if trust and resolved.file:
        trust.files_read.append(resolved.file)
    return resolved.value


def _property(file: Path, key: str) -> Resolved:
    """Kafka's FileConfigProvider reads Java properties, where quotes are text and a backslash escapes."""
    try:
        properties = read_properties(Document(str(file), read_text(file)))
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None
    if key not in properties:
        raise ValueError(f"The file {file} has no entry {quoted(key)}. Add a key=value line for it.")
    return Resolved(properties[key], file)


def _entries(variable: str) -> list[str]:
    return [entry for each in os.environ.get(variable, "").split(",") if (entry := each.strip())]


def _env_allows(name: str) -> bool:
    return _trust.get() is not None or any(fnmatchcase(name, pattern) for pattern in _entries(ALLOW_ENV))


def _file_allows(path: str) -> bool:
    if _trust.get():
        return True
    if not os.path.isabs(path) or "\0" in path:
        return False
    # Links and `..` are followed first, so that neither leads out of an allowed folder.
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(each)) for each in _entries(ALLOW_FILES))


def require_file(path: str) -> None:
    if _file_allows(path):
        return
    cause = f"Settings sent over HTTP may not open {quoted(path)}."
    raise ValueError(f"{cause} Give an absolute path, and add it or its folder to {ALLOW_FILES} on every worker.")
