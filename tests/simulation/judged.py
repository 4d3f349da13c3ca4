"""A sandbox that a world can play against, with or without the checker looking on."""

from billet_scheduling.agenda import Agenda
from billet_scheduling.views.losses import losses
from billet_scheduling.views.stores import shared_shown
from tests.simulation.checker import Checker
from tests.simulation.failover import judge_losses
from tests.simulation.metering import Meter
from tests.simulation.rest import judge_picture
from tests.simulation.stores import judge_store_figures
from tests.simulation.world import World
from tests.support.sandbox import PROVISIONING, TRANSACTION_US, Sandbox, parsed

STEPS = 18


class Stage(Sandbox):
    def play(self, seed, steps=STEPS):
        World(seed, self).play(steps)
        return self

    def tell(self, message):
        self.deliver(parsed(message))

    def rest(self):
        # Each transaction moves the clock, which may bring another timer due.
        rested_at = None
        while rested_at != self.now:
            rested_at = self.now
            is_resting = self.now < self.agenda.rebalance.rests_until
            self.wait((self.agenda.rebalance.rests_until + 1 - self.now) / 10**6 * is_resting)

    def compare_with(self, hosts):
        """Only the checker has a picture to compare with the targets' true guests."""


class Judged(Stage):
    """`log` is called with every message and event, in order."""

    def __init__(self, log=None):
        super().__init__()
        self.checker = Checker()
        self.meter = Meter()
        self._log = log
        self._message = None
        self._is_round = False
        self._rested_at = 0

    def tell(self, message):
        if message["type"] not in _FACTS:
            # So that the checker can tell what the intent itself led to, no round may be due when
            # its transaction begins.
            while self.round_at is not None and self.round_at <= self.now + TRANSACTION_US:
                self.wait(TRANSACTION_US / 10**6)
        self._message = message
        super().tell(message)

    def rest(self):
        super().rest()
        if self._rested_at != self.now:
            self._rested_at = self.now
            self.checker.judge_at_rest(self.now)
            self._judge_views()

    def _judge_views(self):
        """No event has the figures of the shared resource, or says which losses are survived."""
        self.pool.begin(self.now)
        for shared in shared_shown(self.pool):
            judge_store_figures(self.checker.books, shared.account.free)
        if self.pool.policy.survive_loss_of:
            shown = losses(Agenda(self.pool.copy()).index)
            judge_losses(self.checker.books, {loss.domain: loss.without_place for loss in shown})

    def compare_with(self, hosts):
        judge_picture(self.checker.books, hosts)
        self.meter.judge(self.now)

    def _round(self, messages):
        self._is_round = True
        super()._round(messages)

    def _commit(self):
        first = len(self.events)
        super()._commit()
        message, is_round, events = self._message, self._is_round, self.events[first:]
        self._message, self._is_round = None, False
        if self._log:
            self._log(self.now, message, events)
        self.checker.hear(self.now, message, events, is_round=is_round)
        self.meter.note(self.pool, self.checker.books)


_FACTS = ("capacity.reported", *PROVISIONING)
