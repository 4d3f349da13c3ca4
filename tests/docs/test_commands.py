"""The commands of the README and of the how-tos that need nothing but Billet."""

import re

import pytest

from tests.docs.pages import ROOT, blocks, check_transcript, run_script


def in_own_pools(page, prefix):
    """Other tests share this Billet."""
    return re.sub(r"(BILLET_POOL=|--pool )", rf"\1{prefix}-", (ROOT / page).read_text())


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/how-to/gpu-jobs.md",
        "docs/how-to/hosted-control-planes.md",
        "docs/how-to/simulate.md",
    ],
)
def test_the_commands_print_what_the_page_shows(page, billet_url, pool_name):
    text = in_own_pools(page, pool_name)
    check_transcript(text, BILLET_NATS_URL=billet_url, BILLET_POOL=pool_name)


def test_the_ways_in_that_need_no_cluster_work_as_written(billet_url, pool_name):
    ways_in = in_own_pools("README.md", pool_name).partition("## Three ways in")[2]
    control_planes, _proxmox, gpu_jobs = blocks(ways_in, "sh")
    done = run_script(f"set -e\n{control_planes}{gpu_jobs}", BILLET_NATS_URL=billet_url)
    assert done.returncode == 0, done.stdout
    assert "3 placed, 1 waiting" in done.stdout
    assert "reclaim for train-1" in done.stdout
