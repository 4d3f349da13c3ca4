"""The score cache must decide exactly as the plain rules do."""

import random

import pytest

from billet_scheduling.index import targets as target_index
from billet_scheduling.select.choose import choose_target
from billet_scheduling.select.score_cache import ScoreCache
from tests.support.sandbox import Sandbox

RESOURCES = ("cpu", "memory", "gpu")


def some_resources(chance, amounts):
    return {r: chance.choice(amounts) for r in RESOURCES if chance.random() < 0.85}


def play(seed):
    """A history of requests, among everything that can change a score."""
    chance = random.Random(seed)
    sandbox = Sandbox(
        strategy=chance.choice(("spread", "pack", "balance")),
        fit_against=chance.choice(("current_then_ceiling", "current", "ceiling")),
        overcommit=chance.choice(({}, {"cpu": 150}, {"memory": 0})),
        report_ttl="60s",
    )
    targets = [f"t{number}" for number in range(chance.randint(1, 30))]
    shapes = [
        {"resources": some_resources(chance, (0, 0.1, 1, 2, 3))}
        | chance.choice(({}, {}, {"selector": {"zone": "a"}}, {"tolerations": ["rare"]}))
        for _ in range(4)
    ]

    def report(target):
        sandbox.report(
            target,
            some_resources(chance, (3, 6, 12)),
            ceiling=chance.choice(({}, some_resources(chance, (12, 24)))),
            usage=chance.choice(({}, some_resources(chance, (0.3, 1, 7)))),
            labels={"zone": chance.choice("ab")},
            healthy=chance.random() < 0.95,
        )

    for target in targets[::2]:
        report(target)
    for number in range(120):
        target, roll = chance.choice(targets), chance.random()
        if roll < 0.7:
            sandbox.request(f"w{number}", **chance.choice(shapes))
        elif roll < 0.8:
            report(target)
        elif roll < 0.9:
            sandbox.send("workload.deleted", workload=f"w{chance.randrange(number + 1)}")
        elif roll < 0.93:
            sandbox.send("target.cordoned", name=target, cordoned=chance.random() < 0.5)
        elif roll < 0.96:
            extra = chance.choice(({"taints": ["rare"]}, {"overcommit": {"gpu": 0}}, {}))
            sandbox.send("target.configured", name=target, **extra)
        elif roll < 0.98:
            sandbox.send("target.removed", name=target, force=True)
        else:
            sandbox.wait(25)
    return sandbox


@pytest.fixture
def decisions(monkeypatch):
    """Each decision of the cache, beside what the plain rules say at the same moment."""
    pairs, fast = [], ScoreCache.choose

    def both(cache, workload, needs, scope):
        choice = fast(cache, workload, needs, scope)
        pairs.append((choice, choose_target(cache._room, workload, needs, scope)))
        return choice

    monkeypatch.setattr(ScoreCache, "choose", both)
    return pairs


@pytest.mark.parametrize("journal_length", [2**16, 16])
def test_the_cache_decides_exactly_as_the_plain_rules_do(decisions, monkeypatch, journal_length):
    monkeypatch.setattr(target_index, "_JOURNAL_LENGTH", journal_length)
    for seed in range(40):
        play(seed + journal_length)
    assert sum(plain is not None for _, plain in decisions) > 1000
    assert [pair for pair in decisions if pair[0] != pair[1]] == []


def test_a_score_that_is_not_updated_would_be_caught(decisions, monkeypatch):
    monkeypatch.setattr(target_index.TargetIndex, "_log", lambda self, row: None)
    play(0)
    assert any(fast != plain for fast, plain in decisions)


def test_balance_sends_each_workload_where_the_free_room_has_its_proportions():
    sandbox = Sandbox(strategy="balance")
    sandbox.report("compute", {"cpu": 64, "memory": "64Gi"})
    sandbox.report("storage", {"cpu": 16, "memory": "256Gi"})
    assert sandbox.request("cache", {"cpu": 1, "memory": "16Gi"})["target"] == "storage"
    assert sandbox.request("build", {"cpu": 8, "memory": "8Gi"})["target"] == "compute"


def test_balance_keeps_an_empty_target_for_a_large_workload():
    sandbox = Sandbox(strategy="balance")
    for name in "ab":
        sandbox.report(name, {"cpu": 8, "gpu": 8})
    for number in range(3):
        sandbox.request(f"small-{number}", {"cpu": 1, "gpu": 1})
    assert sandbox.request("large", {"cpu": 8, "gpu": 8})["target"] == "b"
