"""Keeps the secrets of every loaded registry out of logs and replies."""

import json
import re
import threading
from urllib.parse import quote, unquote, unquote_plus

HIDDEN = "***"

# Up to the last @, because a password may hold an unescaped @ or /.
_URL_PASSWORD = re.compile(r'(://[^\s:/"]{0,256}:)[^\s"]{1,1024}@')
_SECRET_PROPERTY = re.compile(r"password|passphrase|secret|jaas|oauthbearer\.config|[._](key(\.pem)?|token)$")
_EMBEDDED_SECRET = re.compile(r"""(?:password|secret|token)\s*[=:]\s*(?:"([^"]+)"|([^\s&,;"]+))""", re.I)
_LABEL = r"""(?i:password|passwd|passphrase|pwd|secret|token)[\\"']{0,2}[ =:]{1,3}[\\"']{0,2}"""

_lock = threading.Lock()
_secrets: set[str] = set()
_patterns: tuple[re.Pattern[str], ...] | None = ()


def redact(text: str) -> str:
    """Hide every secret that a registry resolved, and the password of any URL."""
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", without_secrets(text))


def without_secrets(text: str) -> str:
    """For a user's data, in which only a secret that a registry resolved may be altered."""
    for pattern in _current_patterns():
        text = pattern.sub(rf"\g<label>{HIDDEN}", text)
    return text


def remember_url(url: str) -> None:
    """Learn a URL's secrets without parsing it: a malformed URL is the likeliest to be quoted."""
    rest = url.split("://", 1)[-1]
    authority = re.split(r"[/?]", rest, maxsplit=1)[0]
    for text in (rest, authority):
        password = text.rpartition("@")[0].partition(":")[2]
        _remember(password, unquote(password), unquote_plus(password), quote(unquote(password), safe=""))
    _remember_embedded(url)


def remember_property(name: str, value: str) -> None:
    """Learn a Kafka property's value, if its name says that it is a secret."""
    if _SECRET_PROPERTY.search(name.lower()):
        _remember(value, *(line for line in value.splitlines() if len(line) >= 32))
        _remember_embedded(value)


def _remember_embedded(text: str) -> None:
    for in_quotes, bare in _EMBEDDED_SECRET.findall(text):
        _remember(in_quotes, bare, unquote_plus(bare))


def _remember(*secrets: str) -> None:
    global _patterns
    forms = {form for each in secrets if each.strip() for form in _written_forms(each)}
    with _lock:
        if not forms <= _secrets:
            _secrets.update(forms)
            _patterns = None


def _written_forms(secret: str) -> tuple[str, ...]:
    return secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1]


def _current_patterns() -> tuple[re.Pattern[str], ...]:
    global _patterns
    patterns = _patterns
    if patterns is None:
        with _lock:
            # Longest first, or a secret that is part of another would leave the rest of that one showing.
            patterns = _patterns = tuple(map(_pattern, sorted(_secrets, key=len, reverse=True)))
    return patterns


def _pattern(secret: str) -> re.Pattern[str]:
    literal = re.escape(secret)
    if _could_be_ordinary_text(secret):
        return re.compile(rf"(?P<label>{_LABEL}|:(?={literal}@)){literal}(?!\w)")
    if len(secret) < 8:
        return re.compile(rf"(?P<label>)(?<![^\W_]){literal}(?![^\W_])")
    return re.compile(rf"(?P<label>){literal}")


def _could_be_ordinary_text(secret: str) -> bool:
    """Such a secret is hidden only where it is used as one: starring each "shop" would give it away."""
    is_word = secret.isalpha() and (len(secret) <= 8 or secret == "mongezium")
    return is_word or len(secret) < 4 or (secret.isdigit() and len(secret) < 6)
