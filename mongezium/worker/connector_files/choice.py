"""Decides which version of each connector runs, where files are wrong or contradict each other.

What runs already keeps running. Where nothing tells which of two files is meant, neither runs: the wrong one might
send what the right one hides.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from mongezium.registry import Problem
from mongezium.registry.connector import FileConnector, mapping_connectors
from mongezium.registry.problems import quoted
from mongezium.worker.connector_files.reading import Reader

ByName = dict[str, FileConnector]


def choose(reader: Reader, earlier: ByName) -> tuple[ByName, tuple[Problem, ...]]:
    """One connector for each name, and every problem."""
    registry, running = reader.registry, {name: each for name, each in earlier.items() if each.connector}
    candidates = [*reader.connectors, *_unaccounted_for(reader, running)]
    problems = [each for some in reader.unreadable.values() for each in some]
    problems += (problem for each in candidates for problem in each.problems)

    taken = {each.name for each in registry.mappings} | {each.name for each in registry.parts}
    chosen = ByName()
    for name, rivals in _grouped(candidates, lambda each: each.name):
        if name in taken:
            problems += (_name_problem(each, "A mapping or part of the registry") for each in rivals)
            continue
        holder = rivals[0] if len(rivals) == 1 else _holder(rivals, running.get(str(name)))
        found = tuple(_name_problem(each, _rival(each, holder, rivals)) for each in rivals if each is not holder)
        problems += found
        chosen[str(name)] = holder or replace(rivals[0], connector=None, problems=found)
    for path, guess in reader.guesses.items():
        if guess.name not in taken and not any(each.file == path and each.name in running for each in candidates):
            chosen.setdefault(guess.name, guess)
    for name, each in chosen.items():
        if each.problems and name in running:
            chosen[name] = _last_valid(reader, running[name], each.problems)

    for each, problem in list(_on_taken_routes(reader, chosen, running)):
        problems.append(problem)
        last, found = running.get(each.name), (*each.problems, problem)
        if last and _route(last) != _route(each):
            chosen[each.name] = _last_valid(reader, last, found)
        else:
            chosen[each.name] = replace(each, connector=None, dormant=each.connector, problems=found)
    return dict(sorted(chosen.items())), tuple(dict.fromkeys(problems))


def _unaccounted_for(reader: Reader, running: ByName) -> Iterator[FileConnector]:
    """Running connectors that are missing from a file or folder which may still mean to have them."""
    doubts = dict(reader.unreadable)
    for each in reader.connectors:
        if each.problems and each.name not in running:
            # It may be a running one under a new name.
            doubts.setdefault(each.file, each.problems)
    read = {(each.name, each.file) for each in reader.connectors}
    for each in running.values():
        problems = next((found for path, found in doubts.items() if each.file.is_relative_to(path)), None)
        if problems and (each.name, each.file) not in read:
            yield replace(each, problems=problems)


def _last_valid(reader: Reader, last: FileConnector, problems: tuple[Problem, ...]) -> FileConnector:
    return replace(last, connector=reader.renewed(last), problems=problems)


def _holder(rivals: list[FileConnector], running: FileConnector | None) -> FileConnector | None:
    same_file = [each for each in rivals if running and each.file == running.file]
    return same_file[0] if len(same_file) == 1 else None


def _on_taken_routes(reader: Reader, chosen: ByName, running: ByName) -> Iterator[tuple[FileConnector, Problem]]:
    mappings = {each.route: each.mapping.name for each in mapping_connectors(reader.registry)}
    for route, rivals in _grouped((each for each in chosen.values() if each.connector), _route):
        holders = [each for each in rivals if each.name in running and _route(running[each.name]) == route]
        holder = rivals[0] if len(rivals) == 1 else next(iter(holders), None)
        for each in rivals:
            if route in mappings:
                yield each, _route_problem(each, f"The registry's mapping {quoted(mappings[route])}")
            elif each is not holder:
                yield each, _route_problem(each, _rival(each, holder, rivals))


def _route(each: FileConnector) -> object:
    return each.connector and each.connector.route


def _grouped(
    connectors: Iterable[FileConnector], key: Callable[[FileConnector], object]
) -> Iterable[tuple[object, list[FileConnector]]]:
    groups: dict[object, list[FileConnector]] = {}
    for each in connectors:
        groups.setdefault(key(each), []).append(each)
    return groups.items()


def _rival(one: FileConnector, holder: FileConnector | None, rivals: list[FileConnector]) -> str:
    other = holder or next(each for each in rivals if each is not one)
    return f"A connector in {other.file}" if other.name == one.name else f"{quoted(other.name)} in {other.file}"


def _name_problem(each: FileConnector, rival: str) -> Problem:
    message = f"{rival} is also called {quoted(each.name)}. Remove one of the two, or give it a name of its own."
    return Problem(str(each.file), None, None, "name", message)


def _route_problem(each: FileConnector, rival: str) -> Problem:
    message = f"{rival} sends the same collections to the same topics. Remove one of the two, or change its topic."
    return Problem(str(each.file), None, None, each.name, message)
