"""Reads a file that a user wrote, as text."""

import gzip
import io
import json
import zlib

import click

from billet_services.cli.errors import BadInput

_MAX_FILE_BYTES = 256 * 1024 * 1024


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_text(path: str) -> str:
    """A path of `-` is standard input, and a file that ends in `.gz` is unpacked."""
    try:
        with gzip.open(path) if path.endswith(".gz") else click.open_file(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise BadInput(f"{name_of(path)} is over {_MAX_FILE_BYTES >> 20} MiB; split it")
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise BadInput(f"cannot read {name_of(path)}: {error.strerror or error}") from None
    except (EOFError, zlib.error):
        raise BadInput(f"cannot unpack {path}: it is damaged or cut short") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = "this is not UTF-8 or UTF-16 text; save the file as UTF-8"
        raise BadInput(f"{name_of(path)}:{line}: {cause}") from None
    # Files joined by `cat` have a byte-order mark where each one began.
    return text.replace("\n\ufeff", "\n")
