"""Bugs in looking after what runs. Each must trip the check named."""

import pytest
from msgspec.structs import replace

from billet_scheduling.actions import drain
from billet_scheduling.actions.rebalance import Rebalance
from billet_scheduling.actions.resizes import Resizes
from billet_scheduling.facts import adoption_and_drift, sizes
from billet_scheduling.index.stores import StoreIndex
from billet_scheduling.intents import running
from billet_scheduling.messages import commands
from billet_scheduling.model import holds
from billet_scheduling.model.workload import QUEUED
from billet_scheduling.select import moves, resizes, serving_order
from billet_scheduling.select import trial as trials
from billet_scheduling.select.failover import guard, losses
from billet_scheduling.select.filters import bundle
from billet_scheduling.select.movers import MoveTerms
from billet_scheduling.select.rebalancing.loads import Loads
from billet_scheduling.select.rebalancing.next_move import MoveSearch
from billet_scheduling.select.scope import ANYWHERE
from billet_scheduling.state import lifecycle, stores
from tests.simulation import checker
from tests.simulation.planting import Bugs, wrap

planted = Bugs()


def reconfigured(patch, change):
    """Billet reads the settings of rebalancing wrongly."""

    def misread(real, message):
        policy = real(message)
        return replace(policy, rebalance=policy.rebalance and replace(policy.rebalance, **change))

    wrap(patch, commands, "_policy", misread)


@planted("size", "sizes", seed=0)
def sizes_do_not_follow_reports(patch):
    patch.setattr(adoption_and_drift, "follow_size", lambda pool, workload, target: workload)


@planted("size", "resizes", seed=18)
def a_resize_ends_before_it_is_real(patch):
    patch.setattr(sizes, "_is_real", lambda *_, **__: True)


@planted("adoption", "adoption", seed=9)
def nothing_listed_is_adopted(patch):
    patch.setattr(adoption_and_drift, "to_adopt", lambda *_: None)


@planted("figures", "resizes")
def growth_is_not_reserved(patch):
    patch.setattr(holds, "growth_of", lambda _: {})


@planted("figures", "resizes")
def the_old_size_is_reserved_along_with_the_growth(patch):
    patch.setattr(holds, "growth_of", holds.charged_size)


@planted("overbooked", "resizes", seed=18)
def growth_always_fits(patch):
    patch.setattr(resizes, "_why_not_here", lambda *_: None)


@planted("over_quota", "resizes queues", seed=95)
def growth_passes_any_quota(patch):
    wrap(patch, resizes, "_why_stopped", lambda real, start, waiting, _: real(start, waiting, {}))


@planted("resize", "resizes", seed=27)
def a_resize_does_not_wait_for_the_one_under_way(patch):
    patch.setattr(resizes, "given_up_at", lambda *_: 0)


@planted("idle", "resizes", seed=34)
def nothing_wakes_a_resize(patch):
    patch.setattr(Resizes, "notice", lambda *_: None)


@planted("idle", "moves", seed=19)
def a_requested_move_never_finds_room(patch):
    patch.setattr(running, "find_move", lambda *_: [])
    patch.setattr(running, "why_no_room", lambda *_: QUEUED)


@planted("ineligible", "bundles", seed=9)
def a_newcomer_does_not_join_its_bundle(patch):
    patch.setattr(bundle, "_homes", lambda *_: [])


@planted("parted", "bundles", seed=61)
def a_bundle_is_drained_one_by_one(patch):
    patch.setattr(bundle, "_homes", lambda *_: [])
    patch.setattr(drain, "with_its_bundle", lambda index, workload: [workload])


@planted("undone", "bundles", seed=61)
def a_bundle_is_never_drained(patch):
    def only_alone(real, index, movers, terms):
        return real(index, movers, terms) if len(movers) == 1 else []

    wrap(patch, drain, "find_move", only_alone)


@planted("parted", "gangs moves", seed=153)
def a_member_moves_without_its_gang(patch):
    patch.setattr(moves, "scope_of", lambda *_: ANYWHERE)


@planted("rebalance", "rebalance", seed=766)
def the_threshold_is_not_applied(patch):
    reconfigured(patch, {"threshold": 0})


@planted("rebalance", "rebalance", seed=22)
def a_move_may_turn_the_imbalance_round(patch):
    wrap(patch, Loads, "weights", lambda real, *args: real(*args) / 4)


@planted("too_soon", "rebalance", seed=38)
def the_cooldown_is_not_applied(patch):
    reconfigured(patch, {"cooldown_us": 0})


@planted("too_soon", "rebalance", seed=22)
def rebalancing_makes_any_number_of_moves(patch):
    reconfigured(patch, {"max_moves": 99})


@planted("too_soon", "rebalance", seed=18)
def evening_out_begins_at_once(patch):
    reconfigured(patch, {"after_us": 0})


@planted("too_soon", "rebalance", seed=61)
def short_gaps_add_up_to_after(patch):
    def remembering(real, action, is_over, policy):
        since = action.pool.state.uneven_since
        is_early = since and action.pool.now < since + policy.after_us
        return real(action, is_over, policy) if is_over or not is_early else False

    wrap(patch, Rebalance, "_is_time_to_even_out", remembering)


@planted("unbalanced", "rebalance", seed=129)
def evening_out_ends_at_the_first_small_gap(patch):
    def hasty(real, action, since, too_high=(), even_since=None):
        real(action, None if even_since else since, too_high=too_high)

    wrap(patch, Rebalance, "_note", hasty)


@planted("too_soon", "rebalance", seed=61)
def evening_out_never_ends(patch):
    def endless(real, action, since, too_high=(), even_since=None):
        real(action, since, too_high=too_high)

    wrap(patch, Rebalance, "_note", endless)


@planted("unbalanced", "rebalance", seed=22)
def nothing_is_evened_out(patch):
    patch.setattr(MoveSearch, "even_out", lambda *_: None)


@planted("unbalanced", "rebalance", seed=11)
def nothing_is_repaired(patch):
    patch.setattr(MoveSearch, "repair", lambda *_: None)


@planted("crowded", "rebalance groups", seed=72)
def a_move_may_break_the_cap_of_another(patch):
    patch.setattr(MoveSearch, "_crowded_by", lambda *_: [])


@planted("unsettled", "rebalance", seed=184)
def rebalancing_never_comes_to_rest(patch):
    a_move_may_turn_the_imbalance_round(patch)
    patch.setitem(checker._MOVES, "rebalance", lambda *_: None)


@planted("failover", "failover", seed=13)
def a_placement_may_use_the_reserve(patch):
    patch.setattr(guard, "_may_use_the_reserve", lambda _: True)


@planted("failover", "failover moves", seed=464)
def a_move_may_use_the_reserve(patch):
    patch.setattr(moves, "search_safely", lambda _, find: guard.Outcome(find(()), ()))


@planted("undone", "failover", seed=13)
def a_drain_may_not_use_the_reserve(patch):
    patch.setattr(drain, "_TERMS", MoveTerms())


@planted("idle", "failover", seed=27)
def a_loss_that_is_not_survived_blocks_everything(patch):
    patch.setattr(guard, "_first_worse", lambda _, counts: next(iter(counts), None))


@planted("failover", "failover", seed=170)
def an_eviction_may_break_the_reserve(patch):
    patch.setattr(guard, "loss_made_worse", lambda *_: None)


@planted("failover", "failover resizes", seed=586)
def growth_may_use_the_reserve(patch):
    patch.setattr(resizes, "loss_made_worse", lambda *_: None)


@planted("idle", "failover", seed=189)
def a_restart_may_not_use_the_reserve(patch):
    patch.setattr(guard, "_may_use_the_reserve", lambda _: False)


@planted("out_of_turn", "failover", seed=116)
def a_restart_waits_its_turn(patch):
    patch.setattr(serving_order, "_is_covered_restart", lambda *_: False)


@planted("losses", "failover", seed=13)
def every_loss_is_survived(patch):
    patch.setattr(losses, "_test", lambda index, catalogue, cases: [0] * len(cases))


@planted("overbooked", "store", seed=19)
def a_store_is_never_full(patch):
    patch.setattr(trials, "full_store", lambda *_: None)


@planted("overbooked", "store", seed=34)
def reservations_take_nothing_of_a_store(patch):
    patch.setattr(StoreIndex, "workload_changed", lambda *_: None)


@planted("idle", "store", seed=533)
def room_in_a_store_wakes_nobody(patch):
    wrap(patch, StoreIndex, "refresh", lambda real, *args: real(*args) and False)


@planted("figures", "store", seed=34)
def the_oldest_figures_of_a_store_stand(patch):
    patch.setattr(stores, "_latest_then_fullest", lambda store: -store.observed_at)


@planted("figures", "store", seed=19)
def a_moved_workload_takes_of_the_store_again(patch):
    patch.setattr(lifecycle, "in_stores", lambda *_: {})


@pytest.mark.parametrize("bug", planted.cases)
def test_the_checker_finds_that(bug, monkeypatch):
    bug.plant(monkeypatch)
    assert bug.first_seed_that_shows_it() is not None
