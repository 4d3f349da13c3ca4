"""A package that is imported must be declared, even if another dependency brings it along."""

import ast
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = [one for extra in SETTINGS["project"]["optional-dependencies"].values() for one in extra]
FOR_USERS = [*SETTINGS["project"]["dependencies"], *EXTRAS]
FOR_DEVELOPERS = [*FOR_USERS, *SETTINGS["dependency-groups"]["dev"]]


def imports_in(folders):
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def packages_by_module():
    """By file, and not by top-level name, since OpenTelemetry's packages share one."""
    return {
        ".".join(file.with_suffix("").parts).removesuffix(".__init__"): name
        for package in distributions()
        for name in [canonicalize_name(package.name)]
        for file in package.files
        if file.suffix == ".py"
    }


@pytest.mark.parametrize(
    ("folders", "requirements"),
    [
        (("libs", "services", "migrations"), FOR_USERS),
        (("tests", "benchmarks", "deploy", "examples"), FOR_DEVELOPERS),
    ],
)
def test_every_imported_package_is_declared(folders, requirements):
    packages, imported = packages_by_module(), set()
    for module in imports_in(folders):
        if module.partition(".")[0] not in sys.stdlib_module_names:
            while module and module not in packages:
                module = module.rpartition(".")[0]
            imported.add(packages.get(module, "billet"))
    assert "msgspec" in imported
    assert imported - {canonicalize_name(Requirement(one).name) for one in requirements} == set()
