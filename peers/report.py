"""What a run prints, and what it keeps."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from more_itertools import unique_everseen

from peers.differences import DIFFERENCES
from peers.verdict import Kind, Verdict

_FINDINGS_SHOWN = 3


def line(verdict: Verdict) -> str:
    case = verdict.case
    head = f"{verdict.kind:9} {case.name} ({case.version})"
    match verdict.kind:
        case "same":
            return f"{head}: {verdict.compared} records{', and then both fail' if verdict.real.failure else ''}"
        case "barren":
            return f"{head}: {case.barren}"
        case "empty":
            return f"{head}: no records, so nothing is shown. {verdict.real.failure or '':.600}"
    # If a side never started, every record is missing for that one reason.
    shown = _FINDINGS_SHOWN if verdict.real.records and verdict.ours.records else 1
    varied = list(unique_everseen(verdict.findings, key=lambda each: tuple(each.split()[:4])))
    findings = [f"{each:.900}".replace("\n", "\n    ") for each in varied[:shown]]
    return "\n    ".join([f"{head}: {len(verdict.findings)} differences", *findings])


def summary(verdicts: Sequence[Verdict]) -> str:
    lines = []
    for family in dict.fromkeys(each.case.family for each in verdicts):
        some = [each for each in verdicts if each.case.family == family]
        lines.append(f"{family}: {_share(Counter(each.kind for each in some))}")
        if any(each.case.twins for each in some):
            files = Counter(each.kind for each in some for _ in (each.case.name, *each.case.twins))
            lines.append(f"{family}, by file: {_share(files)}")
    lines.append(f"all: {_share(Counter(each.kind for each in verdicts))}")
    lines.append(f"Records compared: {sum(each.compared for each in verdicts)}")
    met = Counter(name for each in verdicts for name in each.masked)
    lines.append(f"Deliberate differences, in cases: {', '.join(f'{x.name} {met[x.name]}' for x in DIFFERENCES)}")
    return "\n".join(lines)


def _share(kinds: Counter[Kind]) -> str:
    rest = "".join(f", {count} {kind}" for kind, count in kinds.items() if kind != "same")
    return f"{kinds['same']} of {kinds.total()} the same ({kinds['same'] / kinds.total():.0%}){rest}"


def keep(verdict: Verdict, folder: Path) -> None:
    """The config, and every record of both sides."""
    text = json.dumps(asdict(verdict), indent=1, default=_plain, ensure_ascii=False)
    (folder / f"{verdict.case.name}.json").write_text(text)


def _plain(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else repr(value)
