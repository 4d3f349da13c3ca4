"""The tutorial, on a `billet up` that sends its traces to a real OTLP receiver."""

import re

import httpx

from tests.docs.pages import ROOT, blocks, check_transcript
from tests.operations.collector import collecting
from tests.support.tools import installed_tool
from tests.support.up import Up

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
ANY_PORTS = ("--nats-port=0", "--api-port=0", "--console-port=0")


def test_the_tutorial_prints_what_it_shows_and_leaves_the_traces_that_it_describes(tmp_path):
    installed_tool("curl")
    with (
        collecting() as collector,
        Up(tmp_path, *ANY_PORTS, env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}) as up,
    ):
        api, console = (up.process.stdout.readline().split()[1] for _ in range(2))
        page = PAGE.replace("http://127.0.0.1:8000", api)
        trace_id = check_transcript(page, BILLET_NATS_URL=up.url)[-1].split()[-1]

        [path] = re.findall(r"<http://127.0.0.1:8080(.*)>", PAGE)
        html = httpx.get(console + path, trust_env=False, timeout=30).text
        assert re.search(rf'href="[^"]*{trace_id}[^"]*"[^>]*>Open its trace in Grafana', html)
    # The services have sent their last spans as they stopped.

    trees = dict(block.split("\n", 1) for block in blocks(PAGE, "text"))
    assert list(trees) == ["vm-1", "vm-2"]
    for workload, tree in trees.items():
        spans = collector.spans_of(workload)
        shown = re.findall(r"(workload\.\w+) +(\S+)", tree)
        assert sorted((span.name, span.service) for span in spans) == sorted(shown)
        [root] = (span for span in spans if not span.parent_id)
        assert root.name == shown[0][0]
        for span in spans:
            assert span is root or (span.trace_id, span.parent_id) == (root.trace_id, root.span_id)
            assert span.failed == (span.name == "workload.drifted")

    [placed] = (span for span in collector.spans_of("vm-1") if span.name == "workload.placed")
    assert placed.trace_id == trace_id
    attributes = dict(re.findall(r"^\| `(billet\.\w+)` \| `(.*)` \|$", PAGE, re.MULTILINE))
    assert attributes
    assert attributes.items() <= placed.attributes.items()
