import pytest

from tests.support.sandbox import Sandbox

CASES = [
    ("gpu=present", "gpu=present", True),
    ("gpu=present", "gpu", False),
    ("gpu=present", "gpu=*", True),
    ("gpu", "gpu=*", True),
    ("gpu=present", "*", True),
    ("gpu-shared=present", "gpu=*", False),
    ("gpu=present", "gpu=pre*", False),
]


@pytest.mark.parametrize(("taint", "toleration", "is_covered"), CASES)
def test_a_toleration_covers_a_nodes_taint(taint, toleration, is_covered):
    pool = Sandbox()
    group = {"name": "g", "taints": [taint], "capacity": {"gpu": 8}, "nodes": {"n": {}}}
    pool.report("a", {"gpu": 8}, node_groups=[group])
    answer = pool.request("w", pods=[{"resources": {"gpu": 1}, "tolerations": [toleration]}])
    assert answer["phase"] == ("placed" if is_covered else "waiting")


@pytest.mark.parametrize(("taint", "toleration", "is_covered"), CASES)
def test_a_toleration_covers_a_targets_taint(taint, toleration, is_covered):
    pool = Sandbox()
    pool.send("target.configured", name="a", taints=[taint])
    pool.report("a", {"gpu": 8})
    answer = pool.request("w", {"gpu": 1}, tolerations=[toleration])
    assert answer["phase"] == ("placed" if is_covered else "waiting")


def test_the_wait_names_only_the_taints_that_are_not_covered():
    pool = Sandbox()
    pool.send("target.configured", name="a", taints=["gpu=present", "team=ml"])
    pool.report("a", {"gpu": 8})
    message = pool.request("w", {"gpu": 1}, tolerations=["gpu=*"])["message"]
    assert "does not tolerate team=ml" in message
    assert "gpu=present" not in message
