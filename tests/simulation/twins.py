"""Sandboxes that do each piece of work a second way, and require the same outcome."""

from random import Random

import msgspec

from billet_scheduling.agenda import Agenda
from billet_scheduling.facts.apply import apply_fact
from billet_scheduling.facts.slices import (
    ReferenceLookup,
    TargetLookup,
    WorkloadLookup,
    lookups_for_facts,
    lookups_for_references,
)
from billet_scheduling.facts.timers import fire_timers
from billet_scheduling.messages.recall import recall_for
from billet_scheduling.model.policy import Basis
from billet_scheduling.round import run_round
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.losses import losses
from tests.simulation.judged import Stage

_KINDS = {"queues": "queue", "targets": "target", "gangs": "gang", "workloads": "workload"}


def stored(record):
    return record and msgspec.json.decode(msgspec.json.encode(record), type=type(record))


def load(twin, pool, names):
    """Bring these records over as the ledger would: through JSON and `load_*`."""
    twin.seq = pool.seq
    if twin.state != pool.state:
        twin.load_state(stored(pool.state))
    for kind, singular in _KINDS.items():
        for name in sorted(names.get(kind, ()), reverse=True):
            record = stored(getattr(pool, kind).get(name))
            if kind != "targets":
                getattr(twin, f"load_{singular}")(name, record)
            elif record:
                twin.load_target(record)
    return twin


def empty_twin(pool):
    twin = Pool(pool.name)
    twin.begin(pool.now)
    return load(twin, pool, {})


def reloaded(pool):
    return load(empty_twin(pool), pool, {kind: getattr(pool, kind) for kind in _KINDS})


def changed(pool):
    return {
        kind: {n: getattr(pool, kind).get(n) for n in getattr(pool.changes, kind)}
        for kind in _KINDS
    }


def outcome(pool):
    return pool.changes.events, changed(pool), pool.state, pool.changes.round_at


def decisions(events):
    return [
        (event.type, getattr(event, "workload", None), getattr(event, "target", None))
        for event in events
        if event.type not in ("workload.waiting", "workload.resize_waiting")
    ]


def indexes(agenda):
    agenda.refresh()
    index, pool = agenda.index, agenda.pool
    targets, tree = index.targets, index.queues
    at = [targets.column(resource) for resource in sorted(pool.state.resources)]
    queues = [name for name in pool.queues if tree.is_rooted(name)]
    return {
        "rows": (targets.names, targets.status.tolist(), targets.guests.tolist(), targets.totals),
        "room": (targets.columns.available[:, at].tolist(), targets.columns.releasing[at].tolist()),
        "queues": {
            n: (tree.allocation[n], tree.not_preemptible[n], tree.demand(n), tree.share(n))
            for n in queues
        },
        "line": {key: group.members for key, group in index.waiting.groups.items()},
        "holders": {name: keys for name, keys in index.holders.on_target.items() if keys},
        "others": (index.gangs.members, index.nominees.keys, index.evictable.keys),
        "together": (index.holders.bundles, index.holders.moving),
        "stores": {name: index.stores.free(name) for name in index.stores.by_name},
        "cover": index.cover and {name: on for name, on in index.cover.on_target.items() if on},
        "losses": losses(index),
        "restrained": agenda.restraints._by_claimant,
        "parts": {name: parts_of(occupancy) for name, occupancy in targets.parts.of.items()},
        "most on a device": {
            (name, resource): targets.parts.devices.most[resource][targets.rows[name]]
            for name, occupancy in targets.parts.of.items()
            for resource in occupancy.parts.devices
        },
    }


def parts_of(occupancy):
    """What the devices and nodes have free, now and once what is being released has gone."""
    found = []
    for parts in (occupancy.parts, occupancy.once_released):
        found.append(parts.devices)
        if nodes := parts.nodes:
            found += [nodes.promised, nodes.nominated]
            found += [nodes.layout(basis).free.tolist() for basis in Basis]
    return found


class WithColdAgenda(Stage):
    """At rest, an agenda built from the stored records agrees, and finds nothing to do."""

    def rest(self):
        super().rest()
        self.pool.begin(self.now)
        cold = Agenda(reloaded(self.pool))
        assert indexes(cold) == indexes(self.agenda)
        run_round(cold, ())
        assert decisions(cold.pool.changes.events) == []


class WithReplica(Stage):
    """A second agenda hears of facts only as changed records, and runs every round itself."""

    def __init__(self):
        super().__init__()
        self.replica = Agenda(Pool(self.pool.name))
        self._behind = {kind: set() for kind in _KINDS}

    def _round(self, messages):
        self._catch_up()
        run_round(self.replica, messages)
        super()._round(messages)
        assert outcome(self.replica.pool) == outcome(self.pool)
        self._behind = {kind: set() for kind in _KINDS}

    def _catch_up(self):
        self.replica.pool.begin(self.now)
        self.replica.pool.seq = self.pool.seq
        load(self.replica.pool, self.pool, self._behind)
        self._behind = {kind: set() for kind in _KINDS}

    def _commit(self):
        super()._commit()
        self._fall_behind(self.pool)

    def _fall_behind(self, pool):
        for kind, names in self._behind.items():
            names.update(getattr(pool.changes, kind))


class WithStandby(WithReplica):
    """The second agenda also misses most rounds, and must decide the same when it takes over."""

    def __init__(self):
        super().__init__()
        self._turns = Random(0)

    def _round(self, messages):
        # Until its timer fires, only an agenda that happens to look sees that a skip has ended.
        skips = (skip for w in self.pool.workloads.values() for skip in w.skips.values())
        takes_over = self._turns.random() < 0.3 and all(skip.until > self.now for skip in skips)
        # Nor does the pool record that rebalancing rests between looks.
        takes_over &= all(
            one.rebalance.rests_until <= self.now for one in (self.agenda, self.replica)
        )
        if takes_over:
            self._catch_up()
            run_round(self.replica, messages)
            self._fall_behind(self.replica.pool)
        Stage._round(self, messages)
        if takes_over:
            assert decisions(self.replica.pool.changes.events) == decisions(
                self.pool.changes.events
            )


class WithoutArchived(WithReplica):
    """The second agenda has an archived workload only in a round that asks for it."""

    def _round(self, messages):
        self._catch_up()
        twin, recall = self.replica.pool, recall_for(messages)
        assert twin.workloads.keys() == {
            key for key, workload in self.pool.workloads.items() if not workload.is_archived
        }
        keys = recall.keys.union(*(self.pool.watchers[name] for name in recall.targets))
        for key in (keys & self.pool.workloads.keys()) - twin.workloads.keys():
            twin.recall(stored(self.pool.workloads[key]))
        run_round(self.replica, messages)
        Stage._round(self, messages)
        assert outcome(twin)[:3] == outcome(self.pool)[:3]
        # Rebalancing rests longer for each workload that it has looked at, even an archived one.
        assert self.pool.policy.rebalance or twin.changes.round_at == self.pool.changes.round_at
        twin.drop_archived([*keys, *twin.changes.workloads])
        self._behind = {kind: set() for kind in _KINDS}

    def _catch_up(self):
        archived = self._behind["workloads"] & self._archived()
        self._behind["workloads"] -= archived
        super()._catch_up()
        for key in sorted(archived & self.replica.pool.workloads.keys()):
            self.replica.pool.load_workload(key, None)

    def _archived(self):
        return {key for key, workload in self.pool.workloads.items() if workload.is_archived}

    def rest(self):
        super().rest()
        for key, workload in self.pool.workloads.items():
            assert workload.is_archived == (
                workload.phase == "released" and key not in self.pool.listed_on
            )
        self.pool.begin(self.now)
        lean = reloaded(self.pool)
        lean.drop_archived(self._archived())
        cold = Agenda(lean)
        assert indexes(cold) == indexes(Agenda(self.pool.copy()))
        run_round(cold, ())
        assert decisions(lean.changes.events) == []


def slice_of(pool, part, lookups):
    """Answer each lookup from the whole pool, as the ledger does from its tables."""
    for lookup in lookups:
        match lookup:
            case TargetLookup(names, shards):
                found = {"targets": names | {pool.shards[s] for s in shards if s in pool.shards}}
            case WorkloadLookup(keys, targets):
                linked = (pool.reservations[name] | pool.watchers[name] for name in targets)
                found = {"workloads": keys.union(*linked)}
            case ReferenceLookup(listed, targets, gangs, keys):
                listing = targets.union(*(pool.listed_on.get(key, ()) for key in listed))
                found = {"targets": listing, "gangs": gangs, "workloads": keys}
        load(part, pool, found)
    return part


class WithSlices(Stage):
    """Each run of facts is also taken as one batch, on a slice and on the whole pool."""

    def __init__(self):
        super().__init__()
        self._before, self._batch = None, []

    def _facts(self, messages):
        if not self._batch:
            self._before = self.pool.copy()
        self._batch += messages
        self._before.begin(self.now)
        whole, part = self._before.copy(), empty_twin(self._before)
        slice_of(self._before, part, lookups_for_facts(part, self._batch))
        for message in self._batch:
            apply_fact(whole, message)
            apply_fact(part, message)
        assert outcome(part) == outcome(whole)
        super()._facts(messages)

    def _timers(self, keys):
        part = load(empty_twin(self.pool), self.pool, {"workloads": keys})
        slice_of(self.pool, part, lookups_for_references(part))
        for key in keys:
            fire_timers(part, key)
        super()._timers(keys)
        assert outcome(part) == outcome(self.pool)

    def _round(self, messages):
        if len(self._batch) > 4:
            self._batch = []
        super()._round(messages)


class WithBatches(Stage):
    """Every eight intents are also taken by two copies of the pool: at once, and one by one."""

    def __init__(self):
        super().__init__()
        self._before, self._batch = None, []

    def _round(self, messages):
        if messages and not self._batch:
            self._before = self.pool.copy()
        self._batch += messages
        super()._round(messages)
        # Rebalancing runs once, at the end of a round, so it does matter where that is.
        if self.pool.policy.rebalance or (self._before and self._before.policy.rebalance):
            self._batch = []
        if len(self._batch) == 8:
            at_once, singly = Agenda(self._before.copy()), Agenda(self._before.copy())
            run_round(at_once, self._batch)
            for message in self._batch:
                run_round(singly, [message])
            # A search for victims that runs out of steps goes on in the next round instead.
            if at_once.pool.changes.round_at != at_once.pool.now:
                assert outcome(at_once.pool)[:3] == outcome(singly.pool)[:3]
            self._batch = []
