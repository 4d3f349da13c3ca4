"""What is particular to Slurm's `sacct`: job steps, lists of resources, and memory."""

import re
from collections.abc import Container

from billet.errors import invalid, quoted
from billet.quantities import parse_quantity

TRES_COLUMNS = ("alloctres", "reqtres")
"""They list a job's "trackable resources", like `cpu=8,gres/gpu=4,mem=64G`."""
UNITS = {"elapsedraw": "s", "timelimitraw": "m"}

_STEP = re.compile(r"(\d+(?:[_+]\d+)?)\.(?:batch|extern|interactive|\d+(?:\+\d+)?)")
_MEMORY = re.compile(r"(\d+(?:\.\d+)?)([KMGTP]?)([cn]?)")


def is_step(job_id: str, ids: Container[str]) -> bool:
    """A step runs in the room of its job, which has a row of its own."""
    return bool((step := _STEP.fullmatch(job_id)) and step[1] in ids)


def entries_for(resource: str, text: str) -> list[str]:
    """The amounts that a list has of a resource: its total, or else one for each model."""
    name = "mem" if resource == "memory" else resource
    pairs = (entry.strip().partition("=") for entry in text.split(","))
    amounts = {key.rpartition("/")[2]: amount for key, _, amount in pairs}
    if name in amounts:
        return [amounts[name]]
    return [amount for key, amount in amounts.items() if key.startswith(f"{name}:")]


def listed_amount(resource: str, text: str) -> int:
    if text and not all("=" in entry for entry in text.split(",")):
        raise invalid(f"{quoted(text)} is not a list like cpu=8,mem=64G; export with `sacct -P`")
    return sum(map(memory if resource == "memory" else parse_quantity, entries_for(resource, text)))


def memory(text: str) -> int:
    """Slurm's `G` is 1024 of its `M`, and a plain number counts the latter."""
    if not (found := _MEMORY.fullmatch(text)):
        return parse_quantity(text or 0)
    count, letter, per = found.groups()
    if per:
        raise invalid(
            f"{quoted(text)} is for each {'CPU' if per == 'c' else 'node'}, not for the whole "
            "job; export the field AllocTRES too, which has the total"
        )
    return parse_quantity(f"{count}{letter or 'M'}i")
