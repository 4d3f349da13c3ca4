"""Finds the files of messages in a folder."""

from collections.abc import Iterator
from pathlib import Path

from billet_services.cli.errors import BadInput

_ENDINGS = (".yaml", ".yml", ".json", ".jsonl")


def files_at(path: str) -> list[str]:
    """The path itself, or for a folder its files and those of its subfolders, by name."""
    if not path:  # As from a variable that is not set. `Path` would take it for this folder.
        raise BadInput("-f has an empty path; give a file or a folder")
    try:
        if path == "-" or not Path(path).is_dir():
            return [path]
        files = [str(file) for file in _files_in(Path(path), set())]
    except OSError as error:
        raise BadInput(f"cannot read {error.filename}: {error.strerror}") from None
    if not files:
        raise BadInput(f"the folder {path} has no {', '.join(_ENDINGS)} file; add one")
    return files


def _files_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    # Subfolders count, linked ones too, or --prune would remove what they configure.
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in visited:
                yield from _files_in(path, visited)
        elif path.suffix.lower() in _ENDINGS:
            yield path
