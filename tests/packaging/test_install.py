"""Billet installed as users install it, outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.tools import installed_tool
from tests.support.up import Up

ROOT = Path(__file__).parents[2]
REPORT = '{"type": "capacity.reported", "target": "a", "capacity": {"cpu": 4}}'


def run(*command, **options) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def uv():
    return installed_tool("uv", str(ROOT / ".tools" / "bin" / "uv"))


@pytest.fixture(scope="module")
def venv(uv, tmp_path_factory):
    """It only ever holds what installing Billet brought."""
    run(uv, "venv", "--python", sys.executable, folder := tmp_path_factory.mktemp("venv"))
    return folder


def copy_what_the_dockerfile_copies(into: Path) -> None:
    """So that a file which the package needs, but the image would lack, fails here."""
    allowed = (ROOT / ".dockerignore").read_text().splitlines()
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "--from" not in line:
            for name in line.split()[1:-1]:
                assert f"!{name}" in allowed
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                    ROOT / name, into / name
                )
    shutil.copy(ROOT / ".gitignore", into)


def as_wheel(source: Path, uv: Path) -> str:
    run(uv, "build", "--quiet", "--python", sys.executable, source)  # By way of the sdist.
    [wheel] = source.glob("dist/*.whl")
    return str(wheel)


def as_git_url(source: Path, uv: Path) -> str:
    git = [
        installed_tool("git"),
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@test",
    ]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Billet")
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(400)
@pytest.mark.xdist_group("install")
@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_installed_without_extras_it_starts_and_places(packed, uv, venv, tmp_path, monkeypatch):
    # Or each of a dozen processes would compile every dependency for itself.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    source = tmp_path / "source"
    copy_what_the_dockerfile_copies(source)
    run(uv, "pip", "uninstall", "--python", venv, "billet")
    pinned = ["--constraint", ROOT / "requirements" / "image.txt"]
    run(uv, "pip", "install", "--python", venv, *pinned, packed(source, uv), cwd=tmp_path)
    shutil.rmtree(source)

    billet, outside = venv / "bin" / "billet", {"PYTHONPATH": ""}
    assert "place" in run(billet, "--help", cwd=tmp_path)
    with Up(tmp_path / "data", "--nats-port", "0", command=[billet], env=outside, cwd=venv) as up:
        run(billet, "apply", "--nats", up.url, "-f", "-", input=REPORT, cwd=tmp_path)
        placed = run(billet, "place", "web", "-r", "cpu=2", "--nats", up.url, "--json", cwd=venv)
    assert "pip install 'billet[api]'" in up.stderr
    assert json.loads(placed)["target"] == "a"


def pins(name: str) -> dict[str, list[str]]:
    found = {}
    for line in (ROOT / "requirements" / name).read_text().splitlines():
        if line[:1].isalnum():
            package, version = line.split()[0].split("==")
            found.setdefault(package, []).append(version)
    return found


def test_the_locks_hold_all_that_pyproject_asks_for():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    runtime = project["project"]["dependencies"] + [
        line for extra, lines in extras.items() if extra != "all" for line in lines
    ]
    image, development = pins("image.txt"), pins("development.txt")
    for lines, pinned in ((runtime, image), (project["dependency-groups"]["dev"], development)):
        for wanted in map(Requirement, lines):
            versions = pinned.get(canonicalize_name(wanted.name), [])
            assert any(v in wanted.specifier for v in versions), f"{wanted}: run `make lock`"
    assert {package: development.get(package) for package in image} == image
