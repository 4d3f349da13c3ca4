"""A sandbox that a world can play against, with or without the checker looking on."""

from tests.simulation.checker import Checker
from tests.simulation.rest import judge_picture, judge_rest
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
            self.wait(0)

    def compare_with(self, guests):
        """Only the checker has a picture to compare with the targets' true guests."""


class Judged(Stage):
    """`log` is called with every message and event, in order."""

    def __init__(self, log=None):
        super().__init__()
        self.checker = Checker()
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
            self._rested_at = self.checker.books.now = self.now
            self.checker.books.open.allow(judge_rest, self.checker.books)

    def compare_with(self, guests):
        judge_picture(self.checker.books, guests)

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


_FACTS = ("capacity.reported", *PROVISIONING)
