"""Writes docs/contract.

python -m tests.contract.generate
"""

from pathlib import Path

from tests.contract import schemas

FOLDER = Path(__file__).parents[2] / "docs" / "contract"


def generate():
    FOLDER.mkdir(exist_ok=True)
    for name, text in schemas.files().items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    generate()
