"""Sandboxes that do each piece of work a second way, and require the same outcome."""

from random import Random

import msgspec

from billet_scheduling.facts.apply import apply_fact
from billet_scheduling.facts.slices import changed_by_reports, missing_from, named_by
from billet_scheduling.facts.timers import fire_timers
from billet_scheduling.placing.board import Board
from billet_scheduling.round import run_round
from billet_scheduling.state.pool import Pool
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
        if event.type != "workload.waiting"
    ]


def indexes(board):
    board.sync()
    fleet, tree = board.fleet, board.tree
    columns = [fleet.column(resource) for resource in sorted(board.pool.state.resources)]
    queues = [name for name in board.pool.queues if tree.is_rooted(name)]
    return {
        "rows": (fleet.names, fleet.status.tolist(), fleet.guests.tolist(), fleet.totals),
        "room": [(column.available.tolist(), column.coming.tolist()) for column in columns],
        "queues": {
            n: (tree.allocation[n], tree.firm[n], tree.demand(n), tree.share(n)) for n in queues
        },
        "line": {shape: cohort.members for shape, cohort in board.line.cohorts.items()},
        "holders": {name: keys for name, keys in board.holders.items() if keys},
        "others": (board.crews.by_name, board.nominees.keys, board.evictable, board.restrained),
    }


class WithColdBoard(Stage):
    """At rest, a board built from the stored records agrees, and finds nothing to do."""

    def rest(self):
        super().rest()
        self.pool.begin(self.now)
        cold = Board(reloaded(self.pool))
        assert indexes(cold) == indexes(self.board)
        run_round(cold, ())
        assert decisions(cold.pool.changes.events) == []


class WithReplica(Stage):
    """A second board hears of facts only as changed records, and runs every round itself."""

    def __init__(self):
        super().__init__()
        self.replica = Board(Pool(self.pool.name))
        self._behind = {kind: set() for kind in _KINDS}

    def _round(self, letters):
        self._catch_up()
        run_round(self.replica, letters)
        super()._round(letters)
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
    """The second board also misses most rounds, and must decide the same when it takes over."""

    def __init__(self):
        super().__init__()
        self._turns = Random(0)

    def _round(self, letters):
        # Until its timer fires, only a board that happens to look sees that a skip has ended.
        skips = (skip for w in self.pool.workloads.values() for skip in w.skips.values())
        takes_over = self._turns.random() < 0.3 and all(skip.until > self.now for skip in skips)
        if takes_over:
            self._catch_up()
            run_round(self.replica, letters)
            self._fall_behind(self.replica.pool)
        Stage._round(self, letters)
        if takes_over:
            assert decisions(self.replica.pool.changes.events) == decisions(
                self.pool.changes.events
            )


def slice_for_facts(pool, letters):
    """The three steps of `billet_scheduling.facts.slices`."""
    names = named_by(letters)
    owners = {pool.shards[shard] for shard in names.shards if shard in pool.shards}
    part = load(empty_twin(pool), pool, {"targets": names.targets | owners})
    keys = names.workloads | changed_by_reports(part, letters)
    for key, workload in pool.workloads.items():
        if names.reporting.intersection(workload.reserved + workload.watched):
            keys.add(key)
    return _completed(load(part, pool, {"workloads": keys}), pool)


def _completed(part, pool):
    followed = set()
    while new := part.workloads.keys() - followed:
        followed |= new
        missing = missing_from(part)
        listing = {name for key in new for name in pool.listed_on.get(key, ())}
        wanted = {"gangs": missing.gangs, "workloads": missing.workloads}
        load(part, pool, wanted | {"targets": missing.targets | listing})
    return part


class WithSlices(Stage):
    """Each run of facts is also taken as one batch, on a slice and on the whole pool."""

    def __init__(self):
        super().__init__()
        self._before, self._batch = None, []

    def _facts(self, letters):
        if not self._batch:
            self._before = self.pool.copy()
        self._batch += letters
        self._before.begin(self.now)
        whole, part = self._before.copy(), slice_for_facts(self._before, self._batch)
        for letter in self._batch:
            apply_fact(whole, letter)
            apply_fact(part, letter)
        assert outcome(part) == outcome(whole)
        super()._facts(letters)

    def _timers(self, keys):
        part = _completed(load(empty_twin(self.pool), self.pool, {"workloads": keys}), self.pool)
        for key in keys:
            fire_timers(part, key)
        super()._timers(keys)
        assert outcome(part) == outcome(self.pool)

    def _round(self, letters):
        if len(self._batch) > 4:
            self._batch = []
        super()._round(letters)


class WithBatches(Stage):
    """Every eight intents are also taken by two copies of the pool: at once, and one by one."""

    def __init__(self):
        super().__init__()
        self._before, self._batch = None, []

    def _round(self, letters):
        if letters and not self._batch:
            self._before = self.pool.copy()
        self._batch += letters
        super()._round(letters)
        if len(self._batch) == 8:
            at_once, singly = Board(self._before.copy()), Board(self._before.copy())
            run_round(at_once, self._batch)
            for letter in self._batch:
                run_round(singly, [letter])
            # A search for victims that runs out of steps goes on in the next round instead.
            if at_once.pool.changes.round_at != at_once.pool.now:
                assert outcome(at_once.pool)[:3] == outcome(singly.pool)[:3]
            self._batch = []
