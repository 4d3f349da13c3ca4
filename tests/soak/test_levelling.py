import random

import pytest

from tests.soak.churn import GROWS, MEMORY, ROWS, SIZE, judge_levels

MINUTE = 60


def judged(name, unit, value_at, minutes=15):
    """The violations and the printed table, for a figure that is sampled with some noise."""
    dice, lines = random.Random(1), []
    samples = [
        (at_s, round(value_at(at_s) * dice.uniform(0.99, 1.01)))
        for at_s in range(0, minutes * MINUTE, 3)
    ]
    violations = judge_levels({(name, unit): samples}, lines.append)
    return [violation[:2] for violation in violations], "\n".join(lines)


@pytest.mark.parametrize(
    ("name", "unit", "value_at"),
    [
        pytest.param("query-0", MEMORY, lambda s: 80_000 + 8 * s, id="a leak of 8 KiB a second"),
        pytest.param("query-0", MEMORY, lambda s: 80_000 + 1024 * (s // 90), id="a leak in steps"),
        pytest.param("workloads", ROWS, lambda s: 300 + s, id="a row a second"),
        pytest.param("stays", SIZE, lambda s: 2000 + 5 * s, id="a file that swells"),
        pytest.param("tombstones", ROWS, lambda s: 20 * s, id="tombstones that are never pruned"),
    ],
)
def test_a_figure_that_still_grows_is_a_violation(name, unit, value_at):
    assert judged(name, unit, value_at)[0] == [(name, GROWS)]


@pytest.mark.parametrize(
    ("name", "unit", "value_at"),
    [
        pytest.param("query-0", MEMORY, lambda s: 60_000 + 100 * min(s, 200), id="a warm-up"),
        pytest.param("query-0", MEMORY, lambda s: 80_000 + 4000 * (s > 700), id="one step"),
        pytest.param("outbox", ROWS, lambda s: 5000 * (s > 880), id="a passing peak"),
        pytest.param("tombstones", ROWS, lambda s: 20 * min(s, 630), id="tombstones"),
    ],
)
def test_a_figure_that_has_levelled_off_is_none(name, unit, value_at):
    violations, table = judged(name, unit, value_at)
    assert not violations
    assert "NOT JUDGED" not in table


def test_a_run_that_is_too_short_for_tombstones_says_so():
    assert "NOT JUDGED" in judged("tombstones", ROWS, lambda s: 20 * s, minutes=5)[1]
