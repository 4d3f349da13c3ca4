"""Reads the manual's pages, and runs their commands."""

import doctest
import os
import re
import shlex
import subprocess
from pathlib import Path

from tests.support.servers import BILLET

ROOT = Path(__file__).parents[2]
_NEXT_COMMAND = "--- next command ---"


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def run_script(script: str, **env: str) -> subprocess.CompletedProcess:
    """In one shell at the root of the repository. Pytest shows its errors if the test fails."""
    return subprocess.run(
        ["sh", "-c", f'billet() {{ {shlex.join(BILLET)} "$@"; }}\n{script}'],
        cwd=ROOT,
        env=os.environ | {"no_proxy": "127.0.0.1"} | env,
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
    )


def check_transcript(page: str, **env: str) -> list[str]:
    """Require each command of the `console` blocks to print what is shown, and return the outputs.

    A command begins with `$ `, and goes on after a backslash. In its output, `...` is any text.
    """
    transcript = "".join(blocks(page, "console"))
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE)
    assert steps
    script = "".join(f"echo '{_NEXT_COMMAND}'\n{command}\n" for command, _ in steps)
    outputs = run_script(script, **env).stdout.split(f"{_NEXT_COMMAND}\n")[1:]
    for (command, shown), printed in zip(steps, outputs, strict=True):
        is_as_shown = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert is_as_shown, f"$ {command}\n{printed}\nBut the page shows:\n{shown}"
    return outputs
