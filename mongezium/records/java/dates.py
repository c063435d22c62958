"""Java's SimpleDateFormat, in UTC and in the English of the United States."""

import re
import time
from itertools import zip_longest

from mongezium.records.java.calendar import date_of, day_of, week_start, weekday
from mongezium.records.java.numbers import wrapped
from mongezium.records.java.values import DAY
from mongezium.registry.transforms.spelling import DateField, date_pattern

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
# By letter: the words for a field's values, and the value of the first.
_WORDS = {"G": (("BC", "AD"), 0), "M": (_MONTHS, 1), "L": (_MONTHS, 1), "E": (_WEEKDAYS, 0), "a": (("AM", "PM"), 0)}
_UTC = "Coordinated Universal Time"
_NUMBER = re.compile(r"-?\d+")
_HOURS, _MINUTES = "(?P<hours>[01][0-9]|2[0-3])", "(?P<minutes>[0-5][0-9])"
_ISO_ZONES = [re.compile(f"Z|(?P<sign>[+-]){_HOURS}{rest}") for rest in ("", _MINUTES, f":{_MINUTES}")]
_ZONE = re.compile(
    rf"(?:(?P<named>GMT)(?=[+-]))?(?P<sign>[+-])(?P<hours>[01][0-9]|2[0-3]|(?(named)[0-9]|(?!)))(?(named):){_MINUTES}"
    rf"|GMT(?![+-])|UTC|{_UTC}",
    re.I,
)


class DateFormat:
    def __init__(self, pattern: str) -> None:
        self._parts = date_pattern(pattern)

    def format(self, millis: int) -> str:
        fields = _fields_at(millis)
        return "".join([each if isinstance(each, str) else _written(each, fields) for each in self._parts])

    def parse(self, text: str) -> int:
        """As leniently as Java: what follows the pattern is ignored, and month 13 is January. Raises ValueError."""
        fields, at, short_year = dict[str, int](), 0, None
        for part, following in zip_longest(self._parts, self._parts[1:]):
            if isinstance(part, str):
                if not text.startswith(part, at):
                    raise ValueError("the text between two fields differs")
                at += len(part)
                continue
            # Only its width tells where a number ends if another follows at once.
            end = at + part.width if _is_number(part) and _is_number(following) else len(text)
            if end > len(text):
                raise ValueError("the text ends early")
            letter, value, end = _read(part, text[:end], at)
            if letter in "yY" and part.width <= 2 and re.fullmatch(r"\s*\d\d", text[at:end]):
                short_year = letter
            at = end
            # Of two fields that disagree, the later counts.
            fields.pop(letter, None)
            fields[letter] = value
        return _in_this_century(fields, short_year) if short_year else _millis(fields)


def _millis(fields: dict[str, int]) -> int:
    seconds = (_hour(fields) * 60 + fields.get("m", 0) - fields.get("Z", 0)) * 60 + fields.get("s", 0)
    return wrapped(_day(fields) * DAY + seconds * 1000 + fields.get("S", 0), 64)


def _in_this_century(fields: dict[str, int], letter: str) -> int:
    """A year of two digits is in the hundred years that began 80 years ago."""
    now = _fields_at(time.time_ns() // 1_000_000)
    start = {each: now[each] for each in "MdHmsS"} | {"y": now["y"] - 80}
    year = start["y"] + (fields[letter] - start["y"]) % 100
    if year == start["y"] and _millis(fields | {letter: year}) < _millis(start):
        year += 100
    return _millis(fields | {letter: year})


def _is_number(part: DateField | str | None) -> bool:
    return isinstance(part, DateField) and part.letter not in "GEazZX" and (part.letter not in "ML" or part.width < 3)


def _fields_at(millis: int) -> dict[str, int]:
    day, millis = divmod(millis, DAY)
    year, month, of_month = date_of(day)
    hour, week = millis // 3_600_000, week_start(day)
    week_year = date_of(week + 6)[0]
    return {
        **{"G": int(year > 0), "y": year if year > 0 else 1 - year, "Y": week_year, "M": month, "L": month},
        **{"d": of_month, "D": day - day_of(year) + 1, "F": (of_month + 6) // 7},
        **{
            "w": (week - week_start(day_of(week_year))) // 7 + 1,
            "W": (week - week_start(day_of(year, month))) // 7 + 1,
        },
        **{"E": weekday(day), "u": weekday(day) or 7},
        **{"a": hour // 12, "H": hour, "k": hour or 24, "K": hour % 12, "h": hour % 12 or 12},
        **{"m": millis // 60_000 % 60, "s": millis // 1000 % 60, "S": millis % 1000},
    }


def _written(field: DateField, fields: dict[str, int]) -> str:
    letter, width = field
    if letter in "zZX":
        return {"z": "UTC" if width < 4 else _UTC, "Z": "+0000", "X": "Z"}[letter]
    value = fields[letter]
    if _is_number(field):
        digits = f"{abs(value) % 100 if letter in 'yY' and width == 2 else abs(value):0{width}}"
        return f"-{digits}" if value < 0 else digits
    words, first = _WORDS[letter]
    return words[value - first][: 3 if width < 4 else None]


def _read(field: DateField, text: str, at: int) -> tuple[str, int, int]:
    """The letter under which the field's value is kept, that value, and where it ends."""
    letter, width = field
    if _is_number(field) or letter in "zZX":
        at = len(text) - len(text[at:].lstrip(" \t"))
    if letter in "zZX":
        zone = _matched(_ISO_ZONES[width - 1] if letter == "X" else _ZONE, text, at)
        minutes = int(zone["hours"] or 0) * 60 + int(zone.groupdict().get("minutes") or 0)
        return "Z", -minutes if zone["sign"] == "-" else minutes, zone.end()
    if not _is_number(field):
        words, first = _WORDS[letter]
        for word in (*words, *(each[:3] for each in words)):
            if text[at : at + len(word)].lower() == word.lower():
                value = next(index for index, each in enumerate(words, first) if each.startswith(word))
                return letter.replace("L", "M"), value, at + len(word)
        raise ValueError("a word is missing")
    digits = _matched(_NUMBER, text, at)
    value = wrapped(int(digits[0]), 32)
    if (letter, value) in (("k", 24), ("h", 12)):
        value = 0
    elif letter == "u":
        # Sunday is 7 but begins the week, and what is beyond 1 to 7 is in another week.
        value = value % 7 + (value - 1) // 7 * 7
    return {"L": "M", "k": "H", "h": "K", "u": "E"}.get(letter, letter), value, digits.end()


def _matched(pattern: re.Pattern[str], text: str, at: int) -> re.Match[str]:
    if not (found := pattern.match(text, at)):
        raise ValueError("a field is missing")
    return found


def _latest(fields: dict[str, int], *ways: str) -> str | None:
    """Of the sets of letters that were read in full, the one completed last."""
    order = list(fields)
    whole = [way for way in ways if set(way) <= fields.keys()]
    return max(whole, key=lambda way: max(map(order.index, way)), default=None)


def _hour(fields: dict[str, int]) -> int:
    return fields["H"] if _latest(fields, "H", "Ka") == "H" else fields.get("K", 0) + 12 * fields.get("a", 0)


def _day(fields: dict[str, int]) -> int:
    year, month, of_week = fields.get("y", 1970), fields.get("M", 1), fields.get("E", 0)
    year = year if fields.get("G", 1) else 1 - year
    way = _latest(fields, "d", "WE", "FE", "D", "wE") or _latest(fields, "W", "F", "E", "w") or "d"
    if _latest(fields, "y", "Y") == "Y":
        year, way = fields["Y"], "w"
    match way[0]:
        case "d":
            return day_of(year, month, fields.get("d", 1))
        case "D":
            return day_of(year, 1, fields["D"])
        case "w" | "W" as week:
            return week_start(day_of(year, month if week == "W" else 1)) + 7 * (fields.get(week, 1) - 1) + of_week
    # A negative count goes back from the month's end.
    count = fields.get("F", 1)
    first = day_of(year, month + (count < 0))
    return first + (of_week - weekday(first)) % 7 + 7 * (count - (count >= 0))
