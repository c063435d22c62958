"""Java's regular expressions and replacements, in Python's spelling. Each function raises ValueError."""

import re
import warnings
from collections.abc import Iterator

from mongezium.registry import expressions

_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\[pP]\{[^}]*\}|\\k<\w+>|\\.|\(\?<\w+>|\(\?[a-zA-Z]+\)|\(\?|\[\^?\]?|&&|.", re.S)
_POSIX = {
    **{"Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9"},
    **{"Alnum": "a-zA-Z0-9", "XDigit": "0-9a-fA-F", "Punct": r"!-/:-@\[-`\{-~", "Graph": "!-~", "Print": " -~"},
    **{"Blank": r" \t", "Space": r" \t-\r", "Cntrl": r"\x00-\x1f\x7f", "ASCII": r"\x00-\x7f"},
}
_MOST_NESTED_CLASSES = 20
_REPLACEMENT = re.compile(r"\\(?P<escaped>.)|\$\{(?P<name>\w+)\}|\$(?P<digits>[0-9]+)|(?P<plain>[^\\$])|.", re.S)
_LIST_ITEM = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\])*\]|\{[0-9,]*\}|[^,])+", re.S)
_LITERAL = re.compile(r"(?:\\[^a-zA-Z0-9]|[^\\.^$*+?()\[\]{}|])*")


def pattern(java: str, *, capturing: bool = True) -> str:
    """The result can stand inside a group. Without `capturing`, it adds no groups of its own."""
    parts, flag_groups = list[str](), 0
    for token in (tokens := iter(_TOKEN.findall(java))):
        if token.startswith("\\"):
            token = _escape(token, in_class=False)
        elif token.startswith("["):
            token = _class(token, tokens)
        elif token == "(" or token.startswith("(?<"):
            token = token.replace("?<", "?P<") if capturing else "(?:"
        elif token.startswith("(?") and token.endswith(")") and len(parts) == flag_groups:
            token, flag_groups = f"{token[:-1]}:", flag_groups + 1
        parts.append(token)
    python = "".join(parts) + ")" * flag_groups
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(python)
            re.compile(f"(?:{python})")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"This regular expression cannot be read: {getattr(error, 'msg', error)}.") from None
    expressions.check(python)
    return python


def _class(opening: str, tokens: Iterator[str], depth: int = 0) -> str:
    """Takes the rest of a character class from `tokens`. Python has neither classes within a class nor `&&`."""
    if depth > _MOST_NESTED_CLASSES:
        raise ValueError("Character classes are nested too deeply. Spell the characters out.")
    # For each side of an `&&`: the classes within it, after its own characters.
    sides, previous = [["]" if opening.endswith("]") else ""]], ""
    while (token := next(tokens, "")) != "]":
        if not token:
            raise ValueError("This regular expression cannot be read: unterminated character set.")
        if token == "&&":
            sides.append([""])
        elif token.startswith(("[", "\\P{")):
            sides[-1].append(_class(token, tokens, depth + 1) if token[0] == "[" else _escape(token, in_class=False))
        else:
            # The characters on both sides of an inner class are joined, and must not become a range or a negation.
            escaped = token in ("^", "-") and previous.startswith(("&&", "[", "\\P{"))
            sides[-1][0] += _escape(token, in_class=True) if token.startswith("\\") else "\\" * escaped + token
        previous = token
    negation = "^" if opening.startswith("[^") else ""
    if len(sides) == len(sides[0]) == 1:
        return f"[{negation}{sides[0][0]}]"
    unions = ["|".join([f"[{own}]"] * bool(own) + inner) for own, *inner in sides if own or inner]
    return f"(?:(?{'!' if negation else '='}{''.join(f'(?={each})' for each in unions)})[\\s\\S])"


def _escape(token: str, in_class: bool) -> str:
    if token.startswith("\\Q"):
        return re.escape(token[2:].removesuffix("\\E"))
    if token.startswith("\\k<"):
        return f"(?P={token[3:-1]})"
    if token.startswith("\\p{") and (members := _POSIX.get(token[3:-1])):
        return members if in_class else f"[{members}]"
    if token.startswith("\\P{") and (members := _POSIX.get(token[3:-1])):
        return f"[^{members}]"
    return "\\Z" if token == "\\z" else token


def replacement(java: str, python_pattern: str) -> str:
    groups, parts = re.compile(python_pattern), []
    for match in _REPLACEMENT.finditer(java):
        if literal := match["escaped"] or match["plain"]:
            parts.append(literal.replace("\\", "\\\\"))
        elif match["name"] in groups.groupindex:
            parts.append(f"\\g<{match['name']}>")
        elif (digits := match["digits"]) and int(digits[0]) <= groups.groups:
            # Java takes as many digits as still name a group.
            length = max(n for n in range(1, min(len(digits), 4) + 1) if int(digits[:n]) <= groups.groups)
            parts.append(f"\\g<{int(digits[:length])}>{digits[length:]}")
        else:
            raise ValueError(f"{match[0]} names no group of the regular expression. Write $1 or ${{name}}.")
    return "".join(parts)


def listed(text: str) -> list[str]:
    """The expressions of a comma-separated list. A comma may also be escaped, or in brackets or braces."""
    return [item for each in _LIST_ITEM.findall(text) if (item := each.strip())]


def literal(python_pattern: str) -> str | None:
    """The one text that the pattern matches, if it has no operators."""
    return re.sub(r"\\(.)", r"\1", python_pattern) if _LITERAL.fullmatch(python_pattern) else None


def without_dots(python_pattern: str) -> str:
    """The pattern for text that has no dot and is followed by one, as a database's name is in a namespace."""
    parts, members = [], list[str]()
    for token in _TOKEN.findall(python_pattern):
        if members or token.startswith("["):
            members.append(token)
            if token != "]":
                continue
            token, members = "".join(members), []
        if token in ("$", "\\Z"):
            token = r"(?=\.)"
        elif token in (".", "\\.", "\\W", "\\S", "\\D") or token.startswith("["):
            token = "[^.]" if token == "." else rf"(?:(?!\.){token})"
        parts.append(token)
    return "".join(parts)
