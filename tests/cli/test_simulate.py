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
SACCT = """JobID|Partition|AllocCPUS|ReqMem|Submit|Start|Elapsed|Timelimit|State|AllocTRES
1|gpu|8|4Gc|2026-03-01T09:00:00|2026-03-01T09:00:05|02:00:00|04:00:00|COMPLETED|\
billing=8,cpu=8,gres/gpu:a100=4,gres/gpu=4,mem=32G,node=1
1.batch||8||2026-03-01T09:00:05|2026-03-01T09:00:05|02:00:00||COMPLETED|cpu=8,gres/gpu=4,mem=32G
1.0||8||2026-03-01T09:00:05|2026-03-01T09:00:05|02:00:00||COMPLETED|cpu=8,gres/gpu=4,mem=32G
2|gpu|0|4Gc|2026-03-01T09:10:00|None|00:00:00|1-00:00:00|CANCELLED by 1000|
3|gpu|8|4Gc|2026-03-01T09:10:00|2026-03-01T09:15:00|00:00:00|01:00:00|CANCELLED by 1000|
4_1|gpu|8|4Gc|2026-03-01T09:20:00|2026-03-01T11:00:00|01:00:00|UNLIMITED|COMPLETED|\
cpu=8,gres/gpu:a100=6,gres/gpu:v100=2,mem=32768M
4_1.extern||8||2026-03-01T11:00:00|2026-03-01T11:00:00|01:00:00||COMPLETED|cpu=8,mem=32G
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
        "submit,start,end,gpu\n0,5,3605,8\n600,700,2500.5,8\n1200,1200,1260,1\n"
        "1300,,,1\n1400,1500,Unknown,1\n",
        "submit,start,end,gpu\n12/03/2026 09:00,12/03/2026 23:30,13/03/2026 00:30,8\n"
        "12/03/2026 09:10,2026-03-12 10:00:00,2026-03-12 10:30:00.5,8\n"
        "12/03/2026 09:20,12/03/2026 10:00,12/03/2026 10:01,1\n",
    ],
)
def test_a_trace_as_people_save_it_gives_the_same_result(setups, trace):
    assert setups(trace, *ONE_NODE) == setups(THREE, *ONE_NODE)


def test_columns_and_units_can_be_named(setups):
    trace = "when;for;milli\n0:00;1,000;8000\n0:10;0,5;8000\n"
    named = ["--submit", "when", "--duration", "for", "-r", "gpu=milli*1m", "--unit", "h"]
    assert setups(trace, *ONE_NODE, *named)[0]["waits"]["longest_s"] == 3000


def test_a_unit_in_a_header_comes_before_the_option(setups):
    trace = "submit,duration (s),gpu\n0,3600,8\n10,1800.5,8\n20,60,1\n"
    assert setups(trace, *ONE_NODE, "--unit", "m") == setups(THREE, *ONE_NODE)


def test_of_a_slurm_export_only_the_jobs_that_ran_count(run):
    result = json.loads(run(SACCT, "--nodes", "1:cpu=16,memory=64Gi,gpu=8", "--json"))
    assert "without 3 job steps and 2 that never started" in result["source"]
    (base,) = result["setups"]
    assert (result["jobs"], base["waits"]["longest_s"]) == (2, 6000)
    assert base["use"] == pytest.approx({"cpu": 1 / 2, "memory": 1 / 2, "gpu": 2 / 3})


@pytest.mark.parametrize(
    ("trace", "options"),
    [
        ("Submit|ElapsedRaw|ReqCPUS|ReqMem\n0|60|2|2G\n", []),
        ("Submit|Elapsed|ReqTRES\n0|00:01:00|cpu=2,mem=2048M\n", []),
        ("submit,duration,cpus,mem\n0,60,2,2\n", ["-r", "cpu=cpus", "-r", "memory=mem*1Gi"]),
    ],
)
def test_memory_is_read_in_its_unit(setups, trace, options):
    (base,) = setups(trace, "--nodes", "1:cpu=8,memory=4Gi", *options)
    assert base["use"] == {"cpu": 0.25, "memory": 0.5}


def test_a_resource_needs_no_target_if_it_is_unchecked_or_no_job_asks_for_any(setups):
    trace = "submit,duration,gpu,cpu,mem\n0,60,1,4,0\n"
    assert setups(trace, *ONE_NODE, "--set", "overcommit={cpu: 0}")[0]["finished"] == 1


def test_advice_on_an_unknown_queue_is_for_a_trace(run, setups):
    Path("queues.yaml").write_text("{type: queue.configured, name: default}")
    options = (*ONE_NODE, "-f", "queues.yaml")
    trace = "submit,duration,gpu,queue\n0,60,1,blue\n"
    assert "--queue ''" in run(trace, *options, code=2)
    assert "--queue ''" in setups(trace + "0,60,1,\n", *options)[0]["unfinished"][0]["message"]
    assert setups(trace, *options, "--queue", "")[0]["finished"] == 1


@pytest.mark.parametrize("page", ["jobs.csv", "link", "more/fleet.yaml"])
def test_the_page_never_overwrites_an_input(run, page):
    Path("link").symlink_to("jobs.csv")
    Path("more").mkdir()
    Path("more/fleet.yaml").write_text("{type: pool.configured}")
    assert "would overwrite" in run(THREE, *ONE_NODE, "--vs", "-f more", "--html", page, code=2)
    assert "<html" not in Path(page).read_text()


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
        (THREE, ["--vs", "pack"], "'--vs': 'pack'"),
        (THREE, ["--vs", "--nodes", "5:gpu=8"], "in one pair of quotes"),
        (THREE, ["--vs", "--nodes 1:gpus=8"], "with -r gpus=gpu"),
        ("submit,duration,gpus,cpus\n0,5,1,8\n", [], "add cpu=AMOUNT to --nodes"),
        ("submit,duration,gpus,mem\n0,5,1,64\n", [], "-r gpu=gpus -r 'memory=mem*1Gi'"),
        ("Submit|Elapsed|ReqMem\n0|5|4000Mc\n", [], "'4000Mc' is for each CPU"),
        ("submit,duration,gpu,priority\n0,5,1,1e20\n", [], "--priority ''"),
        ("submit,start,end,gpu\n0,9,5,1\n", [], "jobs.csv:2: end: '5' is before the start"),
        ("submit,end,gpu\n0,5,1\n", [], "--start COLUMN --end COLUMN"),
        (HEADER + "a,soon,5,1\n", [], "submit: 'soon' is not a time"),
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
    assert page.count('class="line series-1 dashed"') == 2
    assert "&lt;img src=x&gt;" in page and "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<img", "href", "url(", "\x1b"))
    assert r"\x1b[31m" in printed


def test_the_example_runs_every_job(setups):
    trace = (EXAMPLES / "simulate-jobs.csv").read_text()
    files = ["-f", EXAMPLES / "simulate-fleet.yaml", "-f", EXAMPLES / "simulate-quotas.yaml"]
    assert setups(trace, *files)[0]["finished"] == 120
