"""A label selector, as `kubectl -l` takes it, and the terms of a node affinity. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from billet.errors import invalid, quoted

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*"
_VALUE = r"[-A-Za-z0-9_.]*"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(==?|!=)\s*({_VALUE})")
_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([-A-Za-z0-9_.,\s]*)\)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True)
class Requirement:
    """One term, in the form of a node affinity's `matchExpressions`."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.allows(labels.get(self.key))

    def allows(self, value: str | None) -> bool:
        """`value` is None for a missing label. A term that makes no sense allows nothing."""
        match self.operator, self.values:
            case "In", values:
                return value in values
            case "NotIn", values:
                return value not in values
            case "Exists", _:
                return value is not None
            case "DoesNotExist", _:
                return value is None
            case "Gt" | "Lt", [bound] if value and all(map(_INTEGER.fullmatch, (value, bound))):
                return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)
        return False


def can_all_match(requirements: Sequence[Requirement]) -> bool:
    """Whether any set of labels meets all of these."""
    keys = {each.key for each in requirements}
    return all(_can_all_allow([each for each in requirements if each.key == key]) for key in keys)


def _can_all_allow(requirements: Sequence[Requirement]) -> bool:
    """It is enough to try no value, each named one, the numbers beside those, and a new one."""
    named = [value for each in requirements for value in each.values]
    numbers = [int(value) for value in named if _INTEGER.fullmatch(value)]
    neighbours = [str(number + step) for number in numbers for step in (-1, 1)]
    return any(
        all(each.allows(value) for each in requirements)
        for value in (None, *named, *neighbours, "any other value")
    )


@dataclass(frozen=True)
class Selector:
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        terms = _COMMA_OUTSIDE_BRACKETS.split(text) if text.strip() else []
        return cls(tuple(_requirement(term.strip()) for term in terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(each.matches(labels) for each in self.requirements)


def _requirement(term: str) -> Requirement:
    if found := _PRESENCE.fullmatch(term):
        return Requirement(found[2], "DoesNotExist" if found[1] else "Exists")
    if found := _EQUALITY.fullmatch(term):
        return Requirement(found[1], "NotIn" if found[2] == "!=" else "In", (found[3],))
    if found := _SET.fullmatch(term):
        values = tuple(value.strip() for value in found[3].split(","))
        return Requirement(found[1], "In" if found[2] == "in" else "NotIn", values)
    raise invalid(
        f"{quoted(term)} is not part of a label selector; write it like role=worker, "
        "'zone in (a,b)' or '!spot', joined by commas"
    )
