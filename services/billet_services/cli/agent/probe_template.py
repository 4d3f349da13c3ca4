"""Reads `--probe-template`: a Pod, of which every part is optional."""

import re
from pathlib import Path
from typing import Any

import msgspec

from billet_services.agents.kubernetes.placeholders import Template
from billet_services.cli.errors import BadInput
from billet_services.cli.files.documents import read_documents
from billet_services.cli.files.scalars import Unquoted

# Under these keys a Pod holds only text, so `no` or `010` stays as it was typed.
_TEXT = re.compile(
    r"labels|annotations|nodeSelector|matchLabels|args|command|image|key|values?|name|.*Name"
)


def read_template(path: Path) -> Template:
    documents = read_documents(str(path), yaml_only=True)
    if len(documents) != 1:
        raise BadInput(f"{path} holds {len(documents)} documents; give one Pod")
    try:
        return Template.of(_typed(documents[0].value))
    except msgspec.ValidationError as error:
        raise BadInput(f"{path} is no Pod: {error}; give its `metadata` and `spec`") from None


def _typed(value: object, is_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            key: _typed(item, is_text or _TEXT.fullmatch(key) is not None)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [_typed(item, is_text) for item in value]
    if isinstance(value, Unquoted) and not is_text:
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        if re.fullmatch(r"-?[0-9]{1,18}", value):
            return int(value)
    return str(value) if isinstance(value, Unquoted) else value
