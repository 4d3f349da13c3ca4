"""From a path to its documents, whichever format and encoding it was saved in."""

import json
import re
import sys
from pathlib import Path

from billet_services.cli.errors import BadInput
from billet_services.cli.files.document import Document, Malformed
from billet_services.cli.files.json_text import NotJson, json_documents, opens_like_json
from billet_services.cli.files.yaml_text import yaml_documents

_LARGEST_BYTES = 256 * 1024 * 1024


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_documents(path: str) -> list[Document]:
    """The file's items, in order. Unquoted scalars are still text: see `shaping`."""
    try:
        return _parsed(_text_of(_bytes_of(path)))
    except OSError as error:
        raise BadInput(f"cannot read {name_of(path)}: {error.strerror}") from None
    except Malformed as error:
        raise BadInput(f"{name_of(path)}:{error.line}: {error}") from None


def _bytes_of(path: str) -> bytes:
    if path == "-":
        data = sys.stdin.buffer.read(_LARGEST_BYTES + 1)
    else:
        with Path(path).open("rb") as file:
            data = file.read(_LARGEST_BYTES + 1)
    if len(data) > _LARGEST_BYTES:
        raise BadInput(f"{name_of(path)} is over {_LARGEST_BYTES >> 20} MiB; split it")
    return data


def _text_of(data: bytes) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Malformed(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
    # Files joined by `cat` have a byte-order mark where each one began.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def _parsed(text: str) -> list[Document]:
    if not opens_like_json(text):
        return yaml_documents(text)
    try:
        return json_documents(text)
    except NotJson as as_json:
        # YAML has brackets too. If neither reads it, blame the one that it looks more like.
        try:
            return yaml_documents(text)
        except Malformed as as_yaml:
            is_yaml = re.search(r"^---", text, re.M) or not re.search(r'\{\s*"', text[:4096])
            raise (as_yaml if is_yaml else as_json) from None
