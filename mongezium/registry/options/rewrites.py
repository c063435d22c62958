"""Rewrites of a topic's name."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from mongezium.registry import expressions, names
from mongezium.registry.values import Settings, Text, reject

_GROUP = re.compile(r"\\g<\w+>|\\[1-9][0-9]?(?![0-9])")


class Rewrite(Settings):
    """If the whole of a topic's name matches `pattern`, it becomes `replacement`."""

    pattern: Annotated[Text, AfterValidator(names.checked_pattern)]
    replacement: Text
    r"""It may use the pattern's groups, as `\1` or `\g<name>`."""

    @model_validator(mode="after")
    def _check_replacement(self) -> Self:
        try:
            re.sub(self.pattern, self.replacement, "")
            names.checked_name(_GROUP.sub("", self.replacement))
        except (re.error, IndexError) as error:
            reject([(("replacement",), rf"This cannot be filled in: {error}. Write a group as \1 or \g<name>.")])
        except ValueError as error:
            reject([(("replacement",), str(error))])
        return self


def rewritten(topic: str, rewrites: Iterable[Rewrite]) -> str:
    for each in rewrites:
        if match := expressions.fullmatch(each.pattern, topic):
            topic = match.expand(each.replacement)
    return topic
