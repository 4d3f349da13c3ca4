import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.api import ApiServer
from tests.support.servers import BILLET
from tests.support.tools import installed_tool

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_python_example_is_the_one_that_the_tests_run():
    assert blocks("python") == [(ROOT / "examples/quickstart.py").read_text()]


def test_the_first_commands_work_as_written(billet_url, pool_name):
    (commands,) = (block for block in blocks("sh") if block.startswith("billet "))
    script = f'set -e\nbillet() {{ {shlex.join(BILLET)} "$@"; }}\n{commands}'
    env = os.environ | {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name}
    done = subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "placed on pve-1" in done.stdout


def test_the_curl_commands_work_as_written(tmp_path, billet_url, pool_name):
    (commands,) = (block for block in blocks("sh") if "\ncurl " in block)
    curl = shlex.join([str(installed_tool("curl")), "-sS", "--noproxy", "*", "-w", r"\n"])
    address = "http://127.0.0.1:8000/v1/pools/default"
    assert address in commands
    with ApiServer(tmp_path, billet_url) as api:
        commands = commands.replace(address, f"{api.url}/v1/pools/{pool_name}")
        script = f'set -e\ncurl() {{ command {curl} "$@"; }}\n{commands}'
        done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = [json.loads(line).get("type") for line in done.stdout.splitlines()]
    assert answers == ["capacity.updated", "workload.placed", "workload.released"], done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), link
        assert not anchor or anchor in anchors(linked), link
