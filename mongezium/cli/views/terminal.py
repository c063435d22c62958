"""Small things that the verbs' output shares."""

import signal


def printable(text: str) -> str:
    """Escape control characters, so that a name or a document cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def interrupt_on_signals() -> None:
    """Make SIGTERM unwind as Ctrl-C does, so that clean-up runs."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
