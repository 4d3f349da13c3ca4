"""Parses a YAML or JSON file into documents that know their lines."""

import json
import re
from collections import ChainMap, Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import yaml

from billet import limits
from billet.errors import quoted
from billet_services.cli.errors import BadInput
from billet_services.cli.files.scalars import Unquoted
from billet_services.cli.files.text import name_of, read_text

_MAX_DEPTH = 32
_MAX_ALIAS_GROWTH = 50  # Aliases may add this many times a file's own size to it.
_JSON_GAP = re.compile(r"(?:\s+|(?:#|//)[^\n]*)*+")  # White space and comments.
_CORE_TAG = "tag:yaml.org,2002:"
_UNQUOTED_TAGS = {_CORE_TAG + name for name in ("null", "int", "float", "bool", "timestamp")}
_TAGS = {None, "!", *_UNQUOTED_TAGS, *(_CORE_TAG + name for name in ("str", "map", "seq"))}
_NO_BREAK_SPACE = "this line has a no-break space, as pasted text often does; use a plain one"
TOO_DEEP = f"this is nested over {_MAX_DEPTH} levels deep, which no message is; check its brackets"

FieldPath = tuple[str | int, ...]
"""The keys and list positions that lead from the top of a document to one of its values."""


@dataclass(frozen=True, slots=True)
class Document:
    """One item of a file. Its value is made of maps, lists, text, `Unquoted`, booleans and None."""

    value: object
    line: int
    field_lines: dict[FieldPath, int] = field(default_factory=dict)


class _Malformed(Exception):
    """Its arguments are a line and a cause."""


class _NotJson(_Malformed):
    """A fault of JSON's syntax, in a text that may still be YAML."""


def read_documents(path: str, *, yaml_only: bool = False) -> list[Document]:
    """A path of `-` is standard input."""
    return parse_documents(read_text(path), name_of(path), yaml_only=yaml_only)


def parse_documents(text: str, file: str, *, yaml_only: bool = False) -> list[Document]:
    """The documents in order, with each outermost list taken apart and empty ones left out."""
    try:
        documents = _yaml_documents(text) if yaml_only else _parse(text)
    except _Malformed as error:
        line, cause = error.args
        raise BadInput(f"{file}:{line}: {cause}") from None
    return [document for document in documents if document.value is not None]


def _parse(text: str) -> list[Document]:
    # JSON needs its own parser, because YAML's refuses JSON Lines and escaped surrogate pairs.
    if not text.startswith(("{", "["), _after_gap(text, 0)):
        return _yaml_documents(text)
    try:
        return list(_json_documents(text))
    except _NotJson as not_json:
        # YAML has brackets too. If neither parser reads the text, report the likelier one's fault.
        try:
            return _yaml_documents(text)
        except _Malformed:
            if "\n---" in text or not re.search(r'\{\s*"', text[:4096]):
                raise
            raise not_json from None


def _after_gap(text: str, index: int) -> int:
    return gap.end() if (gap := _JSON_GAP.match(text, index)) else index


def _json_documents(text: str) -> Iterator[Document]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise _Malformed(line, f"duplicate key {quoted(key)}; keep one")
        return mapping

    decoder = json.JSONDecoder(
        object_pairs_hook=unique, parse_float=Unquoted, parse_int=Unquoted, parse_constant=Unquoted
    )
    line, previous, end, in_array = 1, 0, 0, False
    while (start := _after_gap(text, end)) < len(text) or in_array:
        line, previous = line + text.count("\n", previous, start), start
        if text.startswith("]" if in_array else "[", start):
            end, in_array = start + 1, not in_array
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise _Malformed(line, TOO_DEEP) from None
        except json.JSONDecodeError as error:
            if error.colno == 1 and error.lineno > line and text[error.pos :][:1] in ("{", ""):
                raise _NotJson(line, "this JSON object is not closed; add its `}`") from None
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            cause = f"this is not JSON: {problem} (column {error.colno})"
            raise _NotJson(error.lineno, cause) from None
        if in_array and text.startswith(",", end := _after_gap(text, end)):
            end += 1
        elif in_array and not text.startswith("]", end):
            line += text.count("\n", start, end)
            raise _NotJson(line, "this is not JSON: the array needs a `,` or `]` here")
        yield Document(value, line)


def _yaml_documents(text: str) -> list[Document]:
    try:
        return list(_YamlReader(text).documents())
    except yaml.YAMLError as error:
        raise _explain(error, text) from None


class _YamlReader:
    """Builds values from the events of PyYAML's parser.

    PyYAML's own loaders accept duplicate keys, forget anchors between documents, and let aliases
    expand without limit.
    """

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self._anchors: dict[str | None, tuple[Any, int]] = {}  # Each has a value and its size.
        self._size = 0  # Of all that has been read, with every alias written out.
        self._max_size = 4 * limits.MESSAGE_BYTES + (1 + _MAX_ALIAS_GROWTH) * len(text)
        self._field_lines: dict[FieldPath, int] = {}  # Of the document that is being read.

    def documents(self) -> Iterator[Document]:
        for root in self._events:
            is_list = isinstance(root, yaml.SequenceStartEvent)
            for event in self._children() if is_list else [root]:
                if isinstance(event, yaml.NodeEvent):
                    self._field_lines = {}
                    value = self._value(event, int(is_list), ())
                    yield Document(value, _line(event), self._field_lines)

    def _children(self) -> Iterator[Any]:
        return takewhile(lambda event: not isinstance(event, yaml.CollectionEndEvent), self._events)

    def _value(self, event: Any, depth: int, path: FieldPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _TAGS:
            raise _at(event, f"the tag {quoted(event.tag)} means nothing here; quote the text")
        size_before = self._size
        self._size += 1 + len(getattr(event, "value", ""))
        if isinstance(event, yaml.ScalarEvent):
            value: Any = event.value
            if event.tag in _UNQUOTED_TAGS or not (event.tag or event.style):
                value = None if value in ("", "~", "null", "Null", "NULL") else Unquoted(value)
        elif depth >= _MAX_DEPTH:
            raise _at(event, TOO_DEEP)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._map(depth + 1, path, in_braces=bool(event.flow_style))
        else:
            value = self._list(depth + 1, path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _alias(self, event: yaml.AliasEvent, depth: int) -> Any:
        if event.anchor not in self._anchors:
            cause = f"the alias *{event.anchor} has no finished anchor before it"
            raise _at(event, f"{cause}; if it is text, quote it")
        value, size = self._anchors[event.anchor]
        self._size += size
        if size > limits.MESSAGE_BYTES or self._size > self._max_size:
            raise _at(event, "aliases expand this file far beyond its size; use fewer of them")
        if depth + _depth_of(value) > _MAX_DEPTH:
            raise _at(event, TOO_DEEP)
        return value

    def _list(self, depth: int, path: FieldPath) -> list[Any]:
        items = []
        for position, event in enumerate(self._children()):
            self._field_lines[*path, position] = _line(event)
            items.append(self._value(event, depth, (*path, position)))
        return items

    def _map(self, depth: int, path: FieldPath, *, in_braces: bool) -> dict[str, Any]:
        own, merged = {}, {}
        for event in self._children():
            if isinstance(key := self._value(event, depth, (*path, "?")), dict | list):
                raise _at(event, "a key must be text; is a {{ template }} left unfilled?")
            name = str(getattr(event, "value", key))
            if "\xa0" in name:
                raise _at(event, _NO_BREAK_SPACE)
            if first := self._field_lines.get((*path, name)):
                fix = "put `---` between messages" if name == "type" else "keep one"
                raise _at(event, f"duplicate key {quoted(name)}, first on line {first}; {fix}")
            self._field_lines[*path, name] = _line(event)
            value = self._value(item := next(self._events), depth, (*path, name))
            # `{cpu:2}` and `{cpu: 1,5}` are valid YAML, and would silently ask for less.
            is_bare = in_braces and value is None and getattr(item, "value", None) == ""
            is_empty_node = path[-1:] == ("nodes",) and ":" not in name
            if is_bare and not is_empty_node:
                raise _at(event, f"{quoted(name)} has no value; write {{name: value}}")
            if name == "<<" and isinstance(key, Unquoted):
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, dict) for source in sources):
                    raise _at(item, "`<<` merges maps only; give it an alias of one")
                merged = dict(ChainMap(*sources))
            else:
                own[name] = value
        return merged | own


def _depth_of(value: object) -> int:
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth_of, items), default=-1) if isinstance(items, list) else 0


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _at(event: yaml.Event, cause: str) -> _Malformed:
    return _Malformed(_line(event), cause)


def _explain(error: Any, text: str) -> _Malformed:
    """PyYAML's error, or a plainer cause where the line shows a common slip."""
    if isinstance(error, yaml.reader.ReaderError):
        line = text.partition(chr(error.character))[0].count("\n") + 1
        return _Malformed(line, f"this holds a control character ({error.character:#x}); remove it")
    lines = text.split("\n")
    index = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # libyaml has no error codes; a test pins this text.
        return _Malformed(index + 1, TOO_DEEP)
    if re.match(r"\s*(-+\s*)?\t", lines[index]):
        return _Malformed(index + 1, "a tab indents this line, which YAML forbids; use spaces")
    # A no-break space after a colon makes the line run on, so the parser fails on a later one.
    for earlier in range(index, max(-1, index - 10), -1):
        if ("\xa0" if earlier == index else ":\xa0") in lines[earlier]:
            return _Malformed(earlier + 1, _NO_BREAK_SPACE)
    if lines[index].startswith("```"):
        return _Malformed(index + 1, "this is a Markdown code fence; remove it")
    cause = f"this is not YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        cause += f", {error.context} from line {error.context_mark.line + 1}"
    return _Malformed(index + 1, f"{cause}; check its indentation, quotes and brackets")
