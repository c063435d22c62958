"""Where the values of Strimzi's `${secrets:...}` and `${configmaps:...}` are looked for, with no API call."""

import os
import re

from mongezium.registry.problems import quoted

MOUNTS = "MONGEZIUM_MOUNTS"
PROVIDERS = {"secrets": "Secret", "configmaps": "ConfigMap"}

# Kubernetes' own rules for names, none of which can lead out of a folder.
_SUBJECT = re.compile(
    r"(?:(?P<namespace>[a-z0-9][a-z0-9-]*)/)?(?P<name>[a-z0-9][a-z0-9.-]*):(?P<key>(?!\.\.|\.$)[\w.-]+)", re.A
)


def places(provider: str, subject: str) -> tuple[str, list[str]]:
    """The variable, and the files in the order in which they are tried. Raises ValueError."""
    if not (match := _SUBJECT.fullmatch(subject)):
        cure = f"Write ${{{provider}:namespace/name:key}} or ${{{provider}:name:key}}, with no wildcard."
        raise ValueError(f"{quoted(subject)} names no key of a {PROVIDERS[provider]}. {cure}")
    root = os.path.join(os.environ.get(MOUNTS) or "/mnt", provider)
    files = [os.path.join(root, folder, match["name"], match["key"]) for folder in (match["namespace"] or "", "")]
    return re.sub(r"[^A-Z0-9]", "_", f"{provider}_{subject}".upper()), list(dict.fromkeys(files))


def how_to_provide(provider: str, subject: str) -> str:
    variable, files = places(provider, subject)
    kind = PROVIDERS[provider]
    cause = f"${{{provider}:{subject}}} has no value here, and Kubernetes is never asked for one."
    return f"{cause} Mount the {kind} at {os.path.dirname(files[0])}, or set the variable {variable} from it."
