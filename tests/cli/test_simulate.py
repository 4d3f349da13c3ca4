"""`billet simulate` on files. No server is used."""

import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from billet_services.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = "job,submit,duration,gpu\n"
THREE = HEADER + "a,0,3600,8\nb,600,1800.5,8\nc,1200,60,1\n"
"""On one node, b waits 3,000 s, and c 4,200.5 s."""
ONE_NODE = ("--nodes", "1:gpu=8")
SWF = """; Version: 2.2
1 0 5 100 8 -1 -1 8 200 -1 1 3 1 1 1 -1 -1 -1
2 10 5 50 -1 -1 -1 16 60 -1 1 4 1 1 2 -1 -1 -1
3 20 -1 -1 -1 -1 -1 4 60 -1 5 4 1 1 2 -1 -1 -1
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(trace, *options, code=0, name="jobs.csv"):
        Path(name).write_bytes(trace if isinstance(trace, bytes) else trace.encode())
        result = CliRunner().invoke(main, ["simulate", name, *map(str, options)])
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.fixture
def setups(run):
    return lambda *given, **named: json.loads(run(*given, "--json", **named))["setups"]


def test_waits_and_use_are_those_worked_out_by_hand(setups):
    (base,) = setups(THREE, *ONE_NODE)
    assert base["span_s"] == 5460.5
    assert base["use"]["gpu"] == pytest.approx((8 * 5400.5 + 60) / (8 * 5460.5))
    assert base["waits"]["mean_s"] == pytest.approx(7200.5 / 3, abs=0.001)
    longest = {one["least"]: one["waits"]["longest_s"] for one in base["by_size"]}
    assert longest == {1: 4200.5, 8: 3000}
    assert (base["held"][0], max(base["waiting"])) == (8, 2)


def test_a_job_too_large_for_a_target_is_a_gang_of_whole_ones_and_one_for_the_rest(setups):
    trace = HEADER + "large,0,100,20\nfits,1,10,4\nwaits,2,200,5\n"
    (base,) = setups(trace, "--nodes", "3:gpu=8")
    assert [one["waits"]["longest_s"] for one in base["by_size"]] == [98, 0]


def test_on_a_cluster_a_job_is_pods_that_each_need_one_node(setups):
    Path("fleet.yaml").write_text(
        "{type: capacity.reported, target: k8s, capacity: {gpu: 8},\n"
        " node_groups: [{name: g, capacity: {gpu: 4}, nodes: {a: {}, b: {}}}]}"
    )
    trace = HEADER + "a,0,100,3\nb,0,200,3\nsplit,0,10,2\nwhole,0,10,8\n"
    (base,) = setups(trace, "-f", "fleet.yaml", "--sizes", "3,8")
    assert [one["waits"]["longest_s"] for one in base["by_size"]] == [100, 0, 200]


def test_setups_stand_side_by_side_with_their_evictions_and_what_never_ran(setups):
    Path("queue.yaml").write_text("{type: queue.configured, name: red, quota: {gpu: 8}}")
    trace = (
        "job,submit,duration,gpu,queue,priority,preemptible\n"
        "spot,0,2h,8,red,0,yes\nurgent,30m,1h,8,red,5,no\nstray,5h,1m,1,blue,0,no\n"
    )
    base, queued, larger = setups(
        trace, *ONE_NODE, "--set", "actions=[allocate]",
        "--vs", "-f queue.yaml --set actions=[allocate,preempt]", "--vs", "--nodes 2:gpu=8",
    )  # fmt: skip
    assert (base["waits"]["longest_s"], base["evictions"]) == (5400, {})
    assert (queued["evictions"], queued["lost_hours"]) == ({"preempt": 1}, {"gpu": 4})
    assert [(one["reason"], one["jobs"]) for one in queued["unfinished"]] == [
        ("unknown_queue", ["stray"])
    ]
    assert (larger["name"], larger["targets"]) == ("2 nodes of gpu=8", 2)
    assert larger["waits"]["longest_s"] == 0


@pytest.mark.parametrize(
    "trace",
    [
        '\ufeffsep=;\r\n"Jobs, March\r\n;;\r\nJob;Submit Time;Duration;GPUs;\r\n'
        "a;0;3.600;8\r\n;;;\r\nb;600;1.800,5;8\r\nc;1 200;60;1\r\nTotal;1.800;5.460,5;17\r\n",
        THREE.replace(",", "\t").encode("utf-16"),
        HEADER + "c,13/03/2026 00:10,1m,1\na,12/03/2026 23:50,1:00:00,8\n"
        "b,13/03/2026 00:00,0-00:30:00.5,8\n",
        HEADER + "a,3/13/26 1:00 PM,1h,8\nb,3/13/26 1:10 PM,30m0.5s,8\nc,3/13/26 1:20 PM,60,1\n",
        HEADER + "a,2026-03-01T09:00+01:00,3600,8\nb,2026-03-01T08:10Z,1800.5,8\n"
        "c,2026-03-01 08:20:00,60,1\n",
        "submit (min),duration_ms,gpu\n0,3600000,8\n10,1800500,8\n20,60000,1\n",
    ],
)
def test_a_trace_as_people_save_it_gives_the_same_result(setups, trace):
    assert setups(trace, *ONE_NODE) == setups(THREE, *ONE_NODE)


def test_columns_and_units_can_be_named(setups):
    trace = "when;for;milli\n0:00;1,000;8000\n0:10;0,5;8000\n"
    named = ["--submit", "when", "--duration", "for", "-r", "gpu=milli*1m", "--unit", "h"]
    assert setups(trace, *ONE_NODE, *named)[0]["waits"]["longest_s"] == 3000


@pytest.mark.parametrize(("trace", "name"), [(SWF, "log"), (gzip.compress(SWF.encode()), "a.gz")])
def test_standard_workload_format_is_read(setups, trace, name):
    (base,) = setups(trace, "--nodes", "2:cpu=8", name=name)
    assert {queue: one["longest_s"] for queue, one in base["by_queue"].items()} == {"1": 0, "2": 90}


@pytest.mark.parametrize(
    ("trace", "options", "cause"),
    [
        ("start,length,gpu\n1,2,3\n", [], "jobs.csv:1: no column says when a job arrives"),
        (THREE, ["--queue", "team"], "there is no column 'team'"),
        (HEADER + "\na,0,soon,1\n", [], "jobs.csv:3: duration: 'soon' is not a duration"),
        (HEADER + "a,0,-5,1\n", [], "jobs.csv:2: duration: '-5' is negative"),
        (HEADER + "a,0,1,5,1\n", [], "jobs.csv:2: this row has 5 cells"),
        (HEADER + '"a,0,1,1\n', [], "jobs.csv:2: unexpected end of data"),
        (HEADER + 'a,0,"1,234",1\n', [], "--decimal"),
        (HEADER + "a,01/02/2026,5,1\n", [], "--dates dmy"),
        (HEADER + "a,0,1:30,1\n", [], "--unit h"),
        (HEADER + "a,46083.25,5,1\n", [], "--submit-unit d"),
        (HEADER + "a,1772355600000,5,1\n", [], "--submit-unit ms"),
        (HEADER.encode() + b"\xe9,0,5,1\n", [], "jobs.csv:2: this is not UTF-8"),
        (THREE, ["--set", "strategy=tight"], "--set strategy=tight: strategy"),
        (THREE, ["--vs", "pack"], "--vs 'pack'"),
        (THREE, ["--nodes", "8"], "write it like 120:gpu=8"),
        (THREE, ["--html", "none/page.html"], "there is no folder none"),
    ],
)
def test_a_fault_is_named(run, trace, options, cause):
    assert cause in run(trace, *ONE_NODE, *options, code=2)


def test_the_page_loads_nothing_and_keeps_users_text_as_text(run):
    trace = "job,submit,duration,gpu,queue\n<script>,0,5,99,<img src=x>\nb,0,5,1,\x1b[31m\n"
    printed = run(trace, *ONE_NODE, "--vs", "--no-durations", "--html", "page.html")
    page = Path("page.html").read_text()
    assert page.count('<figure class="chart">') == 6
    assert "&lt;img src=x&gt;" in page and "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<img", "href", "url(", "\x1b"))
    assert r"\x1b[31m" in printed


def test_the_example_runs_every_job(setups):
    trace = (EXAMPLES / "simulate-jobs.csv").read_text()
    files = ["-f", EXAMPLES / "simulate-fleet.yaml", "-f", EXAMPLES / "simulate-quotas.yaml"]
    assert setups(trace, *files)[0]["finished"] == 120
