"""A new filter or criterion is added in one place. Everything else must follow it."""

import numpy as np
import pytest
from msgspec.structs import replace

from billet import queries
from billet_scheduling.index.pool_index import PoolIndex
from billet_scheduling.model.time import MINUTE
from billet_scheduling.select import filters, ranking
from billet_scheduling.select.filters.filter import Filter
from billet_scheduling.select.ranking.criterion import Criterion
from billet_scheduling.views.explain import explain
from tests.support.sandbox import Sandbox


def reported_over_a_minute_ago(room, terms):
    targets = (room.pool.targets[name] for name in room.targets.names)
    return np.array([target.observed_at < room.pool.now - MINUTE for target in targets], bool)


@pytest.fixture
def box(monkeypatch):
    recent = Filter(cause="old", words="with an old report", rules_out=reported_over_a_minute_ago)
    monkeypatch.setattr(filters, "FILTERS", [*filters.FILTERS, recent])
    return Sandbox()


def explained(box, workload):
    return explain(PoolIndex(box.pool.copy()), queries.ExplainRequest(workload=workload))


def test_a_new_filter_is_named_in_the_event_and_in_explain(box):
    box.report("a", {"cpu": 4}, age_s=90)

    answer = box.request("w", {"cpu": 1})

    assert answer["message"].startswith("every target is ruled out: 1 with an old report (a).")
    assert answer["detail"] == explained(box, "w").causes == {"old": 1}
    assert explained(box, "w").targets[0].causes == ["old"]


def test_the_score_cache_does_not_keep_a_new_filters_verdict(box):
    box.report("a", {"cpu": 4})
    assert box.request("early", {"cpu": 1})["target"] == "a"
    box.wait(90)
    assert box.request("late", {"cpu": 1})["detail"] == {"old": 1}


def test_a_workload_that_a_new_filter_blocks_is_placed_once_the_verdict_changes(box):
    box.report("a", {"cpu": 4}, age_s=90)
    box.request("w", {"cpu": 1})

    box.report("a", {"cpu": 4})
    box.wait(1)

    assert box.state("w") == "placed a"


def test_a_drain_that_a_new_filter_blocks_goes_on_once_the_verdict_changes(box):
    box.report("a", {"cpu": 4})
    box.report("b", {"cpu": 4}, age_s=90)
    box.adopt("w", "a", {"cpu": 1})
    box.send("target.cordoned", name="a", drain=True)
    assert box.victims() == []

    box.report("b", {"cpu": 4})
    box.wait(1)

    assert box.states["w"]["to"] == "b"


def test_a_consolidation_that_a_new_filter_blocks_goes_on_once_the_verdict_changes(box):
    box.send("pool.configured", strategy="pack")
    filters.FILTERS[-1] = replace(filters.FILTERS[-1], applies=lambda t: t.constraints.group)
    box.report("a", {"cpu": 4})
    box.report("b", {"cpu": 2}, age_s=90)
    box.adopt("small", "a", {"cpu": 1}, preemptible=False, movable=True, group="choosy")
    box.request("large", {"cpu": 4})
    assert box.victims() == []

    box.report("b", {"cpu": 2})
    box.wait(1)

    assert box.states["small"]["to"] == "b"


def test_a_new_criterion_ranks_in_spite_of_the_score_cache_and_is_named_in_explain(monkeypatch):
    last = Criterion(step="last", words="with the last name", ranker=lambda _: np.negative)
    monkeypatch.setattr(ranking, "CRITERIA", (last, *ranking.CRITERIA))
    box = Sandbox()
    box.hosts(a={"cpu": 40}, b={"cpu": 4})

    assert box.request("w", {"cpu": 1})["target"] == "b"
    assert explained(box, "w").decision.steps[-1].message == "with the last name"
