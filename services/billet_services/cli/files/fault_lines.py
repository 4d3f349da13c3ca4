"""Finds the line of a file that a rejection is about, from the fields that its message names."""

import re

from billet.errors import Rejected, quoted
from billet_services.cli.files.documents import Document, FieldPath

_NESTED_FIELDS = ("devices", "node_groups", "details", "shared", "pods", "rebalance")
"""These can be thousands of lines long, so the fault is looked for inside them."""


def line_of(error: Rejected, document: Document) -> int:
    """The line of the first field that a rejection names, else that of its message."""
    lines = document.field_lines
    for name in re.findall(r"(?:^|[`'])(?:\$\.)?(\w+)", error.message):
        if (name,) in lines:
            path = _innermost(name, error.message, document) if name in _NESTED_FIELDS else (name,)
            return lines[path]
    return document.line


def _innermost(field: str, message: str, document: Document) -> FieldPath:
    """A message begins with a path, such as `pods[1].count`, and may quote a key below that."""
    paths = [path for path in document.field_lines if path[0] == field]
    named = max((path for path in paths if _begins_with(message, path)), key=len, default=(field,))
    below = [path for path in paths if path[: len(named)] == named and path != named]
    if "is named twice" in message:
        # A label or a resource may have the same name as a node.
        below = [path for path in below if path[-2] == "nodes"]
    quoting = [path for path in below if isinstance(path[-1], str) and quoted(path[-1]) in message]
    return quoting[-1] if quoting else named


def _begins_with(message: str, path: FieldPath) -> bool:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    text = "".join(steps).removeprefix(".")
    return message.startswith(tuple(text + follower for follower in ":.[ "))
