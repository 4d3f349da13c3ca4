"""What a queue is taken to want while its workloads move and change size."""

from tests.support.sandbox import Sandbox


def cpu(count):
    return {"cpu": count}


def test_growth_that_needs_a_move_does_not_put_its_queue_above_its_fair_share():
    box = Sandbox()
    box.queue("q", quota=cpu(1))
    box.report("a", cpu(4))
    box.adopt("vm", "a", cpu(2), queue="q", movable=True)
    box.report("a", cpu(4), requested=cpu(2), ready=["vm"])
    box.report("b", cpu(8))
    assert box.send("workload.resize_requested", workload="vm", resources=cpu(6))["to"] == "b"
    queues = box.index().queues
    assert queues.allocation["q"] == queues.demand("q") == queues.share("q") == cpu(6000)
