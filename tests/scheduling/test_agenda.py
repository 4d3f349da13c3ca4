"""The services seldom collect garbage, so what is dropped must be freed without that."""

import gc
import weakref

import pytest

from tests.support.sandbox import Sandbox


@pytest.fixture(autouse=True)
def without_collections():
    gc.disable()
    yield
    gc.enable()


def a_busy_sandbox():
    box = Sandbox()
    box.report("a", {"cpu": 4}, labels={"zone": "x"})
    box.request("placed", {"cpu": 3}, selector={"zone": "x"}, preemptible=True)
    box.request("waiting", {"cpu": 3})
    return box


def test_the_index_that_a_new_policy_replaces_is_freed_at_once():
    box = a_busy_sandbox()
    old = weakref.ref(box.agenda.index.targets)
    box.send("pool.configured", strategy="pack")
    assert old() is None


def test_a_pool_that_is_no_longer_observed_is_freed_with_its_agenda():
    box = a_busy_sandbox()
    pool = weakref.ref(box.pool)
    box.pool.observe(None)
    del box
    assert pool() is None
