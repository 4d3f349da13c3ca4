"""Schemathesis finds no 5xx, and no reply that `/openapi.json` does not describe."""

import os
import subprocess
import sys
from pathlib import Path

from billet_services.api import app, openapi

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
CONFIG = """
[parameters]
"path.pool" = "{pool}"
"query.follow" = false
"query.wait" = "10ms"
"""


def test_it_describes_every_route():
    paths = openapi.document()["paths"]
    for method, path, _ in app._ROUTES:
        named = path.replace("queries/{name:str}", "queries/show").replace(":path", "")
        assert method.lower() in paths["/v1/pools/{pool}" + named.replace(":str", "")]


async def test_a_short_seeded_run(api, http, pool_name, tmp_path):
    """For a longer run, set SCHEMATHESIS_EXAMPLES and SCHEMATHESIS_SEED."""
    await http.put("/targets/a/report", json={"capacity": {"cpu": 4}})
    await http.put("/workloads/0", json={"resources": {"cpu": 1}})
    await http.put("/workloads/00", json={"resources": {"cpu": 9}})
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(pool=pool_name))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json"]
    command += [
        "--checks",
        ",".join(CHECKS),
        "--phases",
        "fuzzing",
        "--suppress-health-check",
        "all",
    ]
    command += ["--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "5")]
    command += ["--seed", os.environ.get("SCHEMATHESIS_SEED", "1")]
    done = subprocess.run(  # noqa: ASYNC221
        command, cwd=tmp_path, env=os.environ | {"NO_PROXY": "*"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
