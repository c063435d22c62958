"""Java's GregorianCalendar, which is Julian before October 1582. A day is counted from 1 January 1970."""

from datetime import date

_EPOCH = date(1970, 1, 1).toordinal()
_FIRST_GREGORIAN_DAY = date(1582, 10, 15).toordinal() - _EPOCH
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
# Any four Julian years run as 2001 to 2004 do. The Julian year 1 began two days before the Gregorian one.
_MODEL_YEARS, _JULIAN_START = date(2001, 1, 1).toordinal(), -1 - _EPOCH


def date_of(day: int) -> tuple[int, int, int]:
    """Year, month and day of the month. The year 0 is 1 BC."""
    if day >= _FIRST_GREGORIAN_DAY:
        cycles, rest = divmod(day + _EPOCH - 1, _DAYS_IN_400_YEARS)
        found = date.fromordinal(rest + 1)
        return found.year + 400 * cycles, found.month, found.day
    cycles, rest = divmod(day - _JULIAN_START, _DAYS_IN_4_YEARS)
    found = date.fromordinal(_MODEL_YEARS + rest)
    return found.year - 2000 + 4 * cycles, found.month, found.day


def day_of(year: int, month: int = 1, day: int = 1) -> int:
    """A month or a day beyond its range runs on into the next."""
    years, month = divmod(12 * (year - 1) + month - 1, 12)
    cycles, rest = divmod(years, 400)
    gregorian = date(rest + 1, month + 1, 1).toordinal() + cycles * _DAYS_IN_400_YEARS - _EPOCH + day - 1
    if year >= 1582 and gregorian >= _FIRST_GREGORIAN_DAY:
        return gregorian
    cycles, rest = divmod(years, 4)
    in_cycle = date(2001 + rest, month + 1, 1).toordinal() - _MODEL_YEARS
    return _JULIAN_START + cycles * _DAYS_IN_4_YEARS + in_cycle + day - 1


def weekday(day: int) -> int:
    """0 is Sunday, on which a week begins in the United States."""
    return (day + 4) % 7


def week_start(day: int) -> int:
    return day - weekday(day)
