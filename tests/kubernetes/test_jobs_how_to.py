"""Every command of the how-to, as it is written, on two new clusters."""

import base64
import os
import re
import shlex
import subprocess
from pathlib import Path

import yaml

from tests.kubernetes.fleet import Fleet
from tests.kubernetes.job_clusters import job_clusters, merged_kubeconfig
from tests.support.servers import BILLET
from tests.support.tools import conda_tool

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "how-to" / "kubernetes-jobs.md").read_text()
STOP_WHAT_IT_STARTED = "trap 'kill $(jobs -p); wait' EXIT"


def test_the_how_to_leads_to_a_first_job(tmp_path, billet_url, pool_name):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "kubectl").symlink_to(conda_tool("kubernetes-client", "kubectl"))
    (programs / "billet").write_text(f'#!/bin/sh\nexec {shlex.join(BILLET)} "$@"\n')
    (programs / "billet").chmod(0o700)
    for folder in ("deploy", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    commands = re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)

    with (
        job_clusters(tmp_path, "east", "west") as (east, west),
        Fleet(billet_url, pool_name, tmp_path) as fleet,
    ):
        east.add_nodes(4, 4, "t4")
        west.add_nodes(4, 8, "a100")
        admin = merged_kubeconfig(tmp_path / "admin", east=east.kubeconfig, west=west.kubeconfig)
        env = {"BILLET_NATS_URL": billet_url, "BILLET_POOL": pool_name, "KUBECONFIG": str(admin)}
        env |= {"PATH": f"{programs}:{os.environ['PATH']}", "KUBECACHEDIR": str(tmp_path / "cache")}
        done = subprocess.run(
            ["bash", "-ec", "\n".join([STOP_WHAT_IT_STARTED, *commands])],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        for said in ("it completed on west", "Waiting: quota", "train-3-"):
            assert said in done.stdout

        # No kubelet runs the Deployment, so its Secret is tried here. The hub is a member too.
        secret = east.call("GET", "/api/v1/namespaces/billet-dispatcher/secrets/billet-members")
        (tmp_path / "members").write_bytes(base64.b64decode(secret["data"]["kubeconfig"]))
        flags = ("--hub=east", "--member=east=east", "--member=west=west")
        fleet.start("pod", "dispatcher", f"--kubeconfig={tmp_path / 'members'}", *flags)
        job = yaml.safe_load((ROOT / "examples" / "kubernetes" / "job.yaml").read_text())
        job["spec"]["template"]["spec"]["nodeSelector"] = {"nvidia.com/gpu.product": "t4"}
        job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {
            "nvidia.com/gpu": 2
        }
        name = job["metadata"]["name"] = "a" * 61
        uid = east.submit("robots", job).rpartition("/")[2]
        fleet.until(lambda: "it completed on east" in east.status("robots", name))
        assert east.job("robots", f"{name[:48]}-{uid[:5]}")
