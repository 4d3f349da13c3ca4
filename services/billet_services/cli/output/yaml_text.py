"""Writes YAML that every reader takes as it was meant, and that is safe in a terminal."""

import json
import re
from typing import Any

import yaml

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_./=-]*|(?:[0-9]+(?:ms|[smhdkMGTP]i?))+")
"""A word, or a quantity or a duration with its unit."""
_NOT_TEXT = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_UNFOLDED = 2**30


def _is_plain(text: str) -> bool:
    """PyYAML's own test leaves `1e3` and `0o7` bare, which other readers take for numbers."""
    return bool(_PLAIN.fullmatch(text)) and text.lower() not in _NOT_TEXT


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, None if _is_plain(text) else '"'
        )

    def represent_items(self, items: list[Any]) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def as_documents(messages: list[dict[str, Any]]) -> str:
    return "---\n".join(map(_as_document, messages))


def _as_document(message: dict[str, Any]) -> str:
    # PyYAML would print invisible characters, unless it escapes all that is beyond ASCII.
    is_visible = json.dumps(message, ensure_ascii=False).isprintable()
    return yaml.dump(
        message, Dumper=_Dumper, sort_keys=False, allow_unicode=is_visible, width=_UNFOLDED
    )


def as_value(value: object) -> str:
    """One field's value, on one line."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_value, value))}]"
    is_plain = isinstance(value, str) and _is_plain(value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
