import msgspec

import billet
from billet_runtime.telemetry import spans
from tests.support.sandbox import Sandbox

HARDWARE = ("billet.devices", "billet.models", "billet.pods", "billet.scale_up")


def hardware_in_span(box, answer):
    event = msgspec.convert(answer, billet.WorkloadPlaced)
    found = spans.event_attributes(box.pool, box.pool.workloads[event.workload], event)
    return {name.removeprefix("billet."): found[name] for name in HARDWARE if name in found}


def test_a_placements_span_has_its_devices_and_model_only_if_it_has_any():
    box = Sandbox(models={"gpu": "model"})
    box.report("a", {"cpu": 1, "gpu": 2}, devices={"gpu": {"0": 0, "1": 0}}, labels={"model": "t4"})
    assert hardware_in_span(box, box.request("plain", {"cpu": 1})) == {}
    placed = box.request("job", {"gpu": 2})
    assert hardware_in_span(box, placed) == {"devices": "gpu=0,1", "models": "gpu=t4"}


def test_the_spans_of_a_resize_have_the_new_size_and_why_it_waits():
    box = Sandbox()
    box.report("a", {"cpu": 4}, requested={"cpu": 1}, ready=["vm"])
    box.adopt("vm", "a", {"cpu": 1}, preemptible=False, metadata={"password": "secret"})

    def span_of_resize(cpu):
        answer = box.send("workload.resize_requested", workload="vm", resources={"cpu": cpu})
        event = billet.decode_event(msgspec.json.encode(answer))
        return spans.event_attributes(box.pool, box.pool.workloads["vm"], event)

    waiting, resizing = span_of_resize(9), span_of_resize(2)
    assert (waiting["billet.resources"], waiting["billet.ruled_out.insufficient:cpu"]) == (
        "cpu=9",
        1,
    )
    assert (resizing["billet.resources"], "secret" in str(resizing)) == ("cpu=2", False)


def test_spans_count_the_pods_and_the_nodes_to_add():
    box = Sandbox()
    group = {"name": "big", "capacity": {"gpu": 8}, "can_add": 2, "nodes": {"n1": {}}}
    box.report("a", {"gpu": 8}, node_groups=[group])
    placed = box.request("job", pods=[{"count": 3, "resources": {"gpu": 8}}])
    assert hardware_in_span(box, placed) == {"pods": 3, "scale_up": "big=2"}
    assert spans.request_attributes(box.pool.workloads["job"])["billet.pods"] == 3
