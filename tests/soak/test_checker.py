"""Each check of the events passes a sound history, and fails one that differs in one thing."""

import pytest

from tests.soak.checks import coverage, promises
from tests.soak.loads import LOADS, READY_TIMEOUT_S
from tests.soak.record import Gap
from tests.soak.story import Story, an_order
from tests.support.wire import timestamp

either_way = pytest.mark.parametrize("is_sound", [True, False])


def unless(is_sound, *broken):
    return [] if is_sound else sorted(broken)


def test_an_event_may_come_twice_but_its_seq_names_no_other():
    story = Story()
    event = story.event("input.accepted")
    story.record.hear(dict(event))
    assert story.broken() == []
    story.record.hear(event | {"type": "config.applied"})
    assert story.broken() == [promises.REUSED_SEQ]


@either_way
def test_an_older_report_may_replace_a_newer_one_only_after_the_clock_jumped(is_sound):
    story = Story(an_order("w", 1))
    if is_sound:
        story.world.client.note_clock_jump()
    story.report("a", observed_at=timestamp(age_s=5))
    assert story.broken() == unless(is_sound, promises.OLD_REPORT)


@pytest.mark.parametrize(("placed", "broken"), [("first", []), ("second", [promises.OVERBOOKED])])
def test_a_nominee_keeps_its_turn_when_it_is_answered_again(placed, broken):
    story = Story(an_order("old", 4), an_order("first", 4), an_order("second", 4))
    story.start("old", "a")
    story.tell("released", "old")
    for name in ("first", "second", "first"):
        story.tell("nominated", name, "a")
    story.audit.advance()
    story.audit.violations.clear()  # Two nominees for one room are unlawful by themselves.
    del story.world.guests["old"]
    story.report("a", free=-4)
    story.place(placed, "a")
    assert story.broken() == broken


@either_way
def test_an_attempt_stays_on_its_target(is_sound):
    story = Story(an_order("w", 1))
    story.place("w", "a")
    story.tell("placed", "w", "a" if is_sound else "b")
    assert story.broken() == unless(is_sound, promises.TWO_TARGETS)


@either_way
def test_a_workload_is_placed_at_a_size_that_was_asked_for(is_sound):
    story = Story(an_order("w", 1, resized=2))
    story.place("w", "a", cpu=2 if is_sound else 3)
    assert story.broken() == unless(is_sound, promises.WRONG_SIZE)


@either_way
def test_a_draining_target_takes_nothing(is_sound):
    story = Story(an_order("w", 1))
    story.event("config.applied", answers={"type": "target.cordoned", "name": "a", "drain": True})
    story.place("w", "b" if is_sound else "a")
    assert story.broken() == unless(is_sound, promises.CORDONED)


@either_way
def test_nothing_is_judged_across_a_wipe_and_all_is_after_it(is_sound):
    story = Story(an_order("x", 3), an_order("y", 3), an_order("z", 3))
    story.place("x", "a")
    story.record.gaps.append(gap := Gap(story.record.last_seq))
    story.place("y", "a")
    gap.states = [story.tell("released", "x")]
    gap.until_seq = story.record.last_seq
    story.report("a", free=1)
    story.report("b")
    story.place("z", "b" if is_sound else "a")
    assert story.broken() == unless(is_sound, promises.OVERBOOKED)


@either_way
@pytest.mark.parametrize("is_reported", [True, False])
def test_a_device_holds_no_more_than_it_has(is_sound, is_reported):
    story = Story(an_order("x", 1, gpu=0.75), an_order("y", 1, gpu=0.5), gpu=2)
    (story.start if is_reported else story.place)("x", "a", "0")
    story.place("y", "a", "1" if is_sound else "0")
    assert story.broken() == unless(is_sound, promises.OVERBOOKED_DEVICE)


@either_way
def test_a_workload_gets_as_many_devices_as_it_needs(is_sound):
    story = Story(an_order("w", 1, gpu=2), gpu=2)
    story.place("w", "a", "0", "1" if is_sound else "0")
    assert story.broken() == unless(is_sound, promises.OVERBOOKED_DEVICE)


@either_way
@pytest.mark.parametrize("are_bound", [True, False])
def test_a_pod_needs_a_node_beside_the_other_pods(is_sound, are_bound):
    pods = (1, 1) if is_sound else (2,)
    story = Story(an_order("x", 6, pods=(3, 3)), an_order("y", 2, pods=pods), cpu=8, nodes=2)
    if are_bound:
        story.start("x", "a", nodes=("n0", "n1"))
    else:
        story.place("x", "a")
    story.place("y", "a")
    assert story.broken() == unless(is_sound, promises.OVERBOOKED_NODE)


@pytest.mark.parametrize(
    ("held", "asked", "is_sound"),
    [
        (("web", 30, True), ("web", 6, True), True),
        (("web", 30, True), ("web", 7, True), False),
        (("web", 15, False), ("web", 6, True), True),
        (("web", 15, False), ("web", 6, False), False),
        (("speech", 26, True), ("vision", 28, True), True),
        (("speech", 26, True), ("vision", 29, True), False),
    ],
)
def test_a_limit_holds_at_every_level_and_only_preemptible_work_passes_a_quota(
    held, asked, is_sound
):
    orders = [
        an_order(name, cpu, queue=queue, is_preemptible=is_preemptible)
        for name, (queue, cpu, is_preemptible) in {"x": held, "y": asked}.items()
    ]
    story = Story(*orders, cpu=100)
    story.place("x", "a")
    story.place("y", "a")
    assert story.broken() == unless(is_sound, promises.OVER_QUOTA)


def a_gang(**terms):
    return [an_order(name, 2, gang=("g0", "g1"), **terms) for name in ("g0", "g1")]


@either_way
def test_a_gang_is_placed_in_one_transaction(is_sound):
    story = Story(*a_gang())
    story.place("g0", "a")
    story.place("g1", "b", after_s=0 if is_sound else 1)
    assert story.broken() == unless(is_sound, promises.GANG_IN_PART)


@either_way
def test_a_gang_is_preempted_whole(is_sound):
    story = Story(*a_gang(is_preemptible=True), an_order("high", 4, priority=1))
    story.place("g0", "a")
    story.place("g1", "b", after_s=0)
    story.evict("g0", "a", "preempt", claimant="high")
    if is_sound:
        story.evict("g1", "b", "preempt", claimant="high", after_s=0)
    story.tell("nominated", "high", "a", after_s=0)
    assert story.broken() == unless(is_sound, promises.GANG_IN_PART)


@either_way
def test_only_a_gang_that_is_short_of_members_is_stale(is_sound):
    story = Story(*a_gang())
    story.place("g0", "a")
    story.place("g1", "b", after_s=0)
    if is_sound:
        story.tell("waiting", "g1")
    story.evict("g0", "a", "stale_gang")
    if not is_sound:
        story.evict("g1", "b", "stale_gang", after_s=0)
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


@pytest.mark.parametrize("answer", ["reserved", "gated", None])
def test_a_probed_target_gets_a_workload_only_after_its_yes(answer):
    story = Story(an_order("w", 1), probed="a")
    story.tell("probing", "w", "a")
    said = {"type": "probe.answered", "workload": "w", "target": "a", "answer": answer}
    story.place("w", "a", answers=answer and said)
    assert story.broken() == unless(answer == "reserved", promises.UNPROBED)


@either_way
def test_a_probe_is_cancelled_when_its_workload_goes_elsewhere(is_sound):
    story = Story(an_order("w", 1), probed="a")
    story.tell("probing", "w", "a")
    story.tell("waiting", "w")
    story.place("w", "b")
    if is_sound:
        story.event("probe.cancelled", workload="w", candidate="a", after_s=0)
    assert story.broken() == unless(is_sound, promises.UNPROBED)


@either_way
def test_a_probe_holds_its_room(is_sound):
    story = Story(an_order("w", 3), probed="a")
    story.tell("probing", "w", "a")
    story.report("a", free=1 if is_sound else 4)
    assert story.broken() == unless(is_sound, promises.LEAKED)


@pytest.mark.parametrize("probed", ["a", "b"])
def test_no_other_target_is_probed_and_no_move_goes_to_that_one(probed):
    story = Story(an_order("x", 1, is_movable=True), an_order("y", 1), probed=probed)
    if probed == "a":
        story.tell("probing", "y", "b")
    else:
        story.start("x", "a")
        story.evict("x", "a", "drain", to="b")
    assert story.broken() == [promises.UNPROBED]


@pytest.mark.parametrize(
    ("reason", "victim", "claimant", "is_sound"),
    [
        ("preempt", {}, {}, True),
        ("preempt", {"is_preemptible": False, "cpu": 20}, {}, False),
        ("preempt", {"priority": 1}, {}, False),
        ("preempt", {}, {"queue": "vision"}, False),
        ("reclaim", {}, {"queue": "vision"}, True),
        ("reclaim", {"cpu": 20}, {"queue": "vision"}, False),
        ("reclaim", {}, {}, False),
        ("reclaim", {}, {"queue": "vision", "cpu": 25}, False),
        ("overrun", {}, {}, False),
    ],
)
def test_a_victim_goes_by_the_rule_that_is_named(reason, victim, claimant, is_sound):
    terms = {"queue": "web", "is_preemptible": True}
    victim = an_order("low", **terms | {"cpu": 21} | victim)
    story = Story(victim, an_order("high", **terms | {"cpu": 9, "priority": 1} | claimant), cpu=24)
    story.start("low", "a")
    story.evict("low", "a", reason, claimant="high")
    story.tell("nominated", "high", "a", after_s=0)
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


def test_nobody_is_evicted_for_a_claimant_that_is_not_nominated():
    story = Story(an_order("low", 4, is_preemptible=True), an_order("high", 4, priority=1))
    story.start("low", "a")
    story.evict("low", "a", "preempt", claimant="high")
    assert story.broken() == [promises.UNLAWFUL_EVICTION]


@either_way
def test_a_workload_has_the_whole_ready_timeout_to_come_up(is_sound):
    story = Story(an_order("w", 1))
    story.place("w", "a")
    story.evict("w", "a", "not_ready", after_s=READY_TIMEOUT_S - (not is_sound))
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


@pytest.mark.parametrize(
    ("asked", "is_sound"), [({"to": "b"}, True), ({"to": "a"}, False), (0, False)]
)
def test_a_requested_move_was_asked_for(asked, is_sound):
    story = Story(an_order("w", 1))
    story.start("w", "a")
    message = asked and asked | {"type": "workload.move_requested"}
    story.evict("w", "a", "requested", to="b", answers=message)
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


@pytest.mark.parametrize("is_draining", [True, False])
@pytest.mark.parametrize("is_movable", [True, False])
def test_a_drain_moves_only_what_is_movable_off_a_draining_target(is_draining, is_movable):
    story = Story(an_order("w", 1, is_movable=is_movable))
    story.start("w", "a")
    cordon = {"type": "target.cordoned", "name": "a", "drain": is_draining}
    story.event("config.applied", answers=cordon)
    story.evict("w", "a", "drain", to="b")
    assert story.broken() == unless(is_draining and is_movable, promises.UNLAWFUL_EVICTION)


@either_way
def test_a_move_needs_room_where_it_goes(is_sound):
    story = Story(an_order("w", 3, is_movable=True), an_order("there", 1 if is_sound else 2))
    story.start("w", "a")
    story.place("there", "b")
    story.evict("w", "a", "drain", to="b")
    assert story.broken() == unless(is_sound, promises.OVERBOOKED)


@pytest.mark.parametrize(("free", "is_sound"), [((1, 1), True), ((4, 1), False), ((1, 4), False)])
def test_a_move_counts_on_both_sides(free, is_sound):
    story = Story(an_order("w", 3, is_movable=True))
    story.place("w", "a")
    story.evict("w", "a", "drain", to="b")
    story.report("a", free=free[0])
    story.report("b", free=free[1])
    assert story.broken() == unless(is_sound, promises.LEAKED)


@either_way
def test_growth_needs_room(is_sound):
    story = Story(an_order("w", 1, resized=3), an_order("beside", 1 if is_sound else 2))
    story.start("w", "a")
    story.place("beside", "a")
    story.tell("resizing", "w", "a", cpu=3)
    assert story.broken() == unless(is_sound, promises.OVERBOOKED)


@either_way
def test_growth_is_within_the_queues_bounds(is_sound):
    story = Story(an_order("w", 1, resized=21, queue="web", is_preemptible=is_sound), cpu=24)
    story.start("w", "a")
    story.tell("resizing", "w", "a", cpu=21)
    assert story.broken() == unless(is_sound, promises.OVER_QUOTA)


@either_way
@pytest.mark.parametrize("is_refused", [True, False])
def test_growth_is_reserved_until_it_is_refused(is_sound, is_refused):
    story = Story(an_order("w", 1, resized=3))
    story.start("w", "a")
    story.tell("resizing", "w", "a", cpu=3)
    if is_refused:
        refusal = {"type": "workload.refused", "workload": "w", "resources": {"cpu": 3}}
        story.tell("running", "w", "a", answers=refusal)
    story.report("a", free=3 if is_refused == is_sound else 1)
    assert story.broken() == unless(is_sound, promises.LEAKED)


@either_way
def test_a_resize_by_a_move_reserves_the_new_size_only_where_it_goes(is_sound):
    story = Story(an_order("w", 1, resized=3, is_movable=True))
    story.start("w", "a")
    story.evict("w", "a", "resize", to="b", cpu=3)
    story.report("a", free=3)
    story.report("b", free=1 if is_sound else 3)
    assert story.broken() == unless(is_sound, promises.LEAKED)


@pytest.mark.parametrize(
    ("small", "rest", "there", "is_sound"),
    [(1, 7, 1, True), (1, 7, 6, False), (4, 1, 1, False)],
)
def test_rebalancing_closes_a_gap_that_is_over_the_threshold(small, rest, there, is_sound):
    sizes = {"small": small, "rest": rest, "there": there}
    story = Story(*(an_order(name, cpu, is_movable=True) for name, cpu in sizes.items()), cpu=10)
    for name, target in zip(sizes, "aab", strict=True):
        story.start(name, target)
    story.evict("small", "a", "rebalance", to="b")
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


@pytest.mark.parametrize("moves", [2, 3])
def test_rebalancing_keeps_to_max_moves(moves):
    story = Story(*(an_order(f"w{n}", 1, is_movable=True) for n in range(10)), cpu=10)
    for name in story.world.orders:
        story.start(name, "a")
    for n in range(moves):
        story.evict(f"w{n}", "a", "rebalance", to="b")
    assert story.broken() == unless(moves == 2, promises.UNLAWFUL_EVICTION)


@either_way
def test_rebalancing_leaves_alone_what_has_just_moved(is_sound):
    story = Story(an_order("w", 1, is_movable=True), an_order("rest", 9), cpu=10)
    story.place("rest", "b")
    story.place("w", "a")
    story.evict("w", "a", "drain", to="b")
    story.tell("confirmed", "w", "b")
    story.evict("w", "b", "rebalance", to="a", after_s=10 if is_sound else 9)
    assert story.broken() == unless(is_sound, promises.UNLAWFUL_EVICTION)


def test_a_run_says_which_of_its_features_it_never_checked():
    story = Story(*a_gang())
    story.place("g0", "a")
    story.place("g1", "b", after_s=0)
    assert story.broken() == []
    never = coverage.never_checked(LOADS.values(), story.audit.checked)
    assert "gangs evicted" in never and "gangs placed" not in never
    assert "gangs evicted" not in coverage.never_checked([LOADS["vms"]], story.audit.checked)


def test_what_was_judged_two_rests_ago_is_forgotten_and_still_counts():
    story = Story(an_order("x", 3), an_order("y", 3))
    placed = story.place("x", "a")
    for _ in range(2):
        assert story.broken() == []
        story.record.forget()
    story.record.hear(placed)
    assert (len(story.record.events), story.record.sent_messages) == (1, {})
    story.place("y", "a")
    assert story.broken() == [promises.OVERBOOKED]
