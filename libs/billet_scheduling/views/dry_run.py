"""A dry run: messages applied by the real rules, to a pool that can be thrown away."""

from collections.abc import Iterable
from itertools import groupby

from msgspec.structs import replace

from billet import queries, subjects
from billet.errors import Rejected
from billet.events import InputRejected
from billet.messages import Strategy
from billet_scheduling.agenda import Agenda
from billet_scheduling.facts.apply import apply_fact
from billet_scheduling.messages import ParsedMessage, parse_message
from billet_scheduling.messages.documents import Document, on_the_wire, stream_of
from billet_scheduling.messages.recall import Recall
from billet_scheduling.model.policy import Actions
from billet_scheduling.model.workload import Workload
from billet_scheduling.round import run_round
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.warnings import list_warnings


class DryRun:
    """It changes the pool that it is given. Nobody provisions, and no timer runs out."""

    def __init__(self, pool: Pool, strategy: Strategy | None = None) -> None:
        self.pool = pool
        self.rejected: list[queries.Refusal] = []
        self.named: dict[str, None] = {}
        """The keys of the workloads that the messages were about, in order."""
        self._has_new_settings = False
        self._strategy = strategy
        self._cleared: dict[str, Workload] = {}
        self._use_strategy()
        self.agenda = Agenda(pool)

    @property
    def workloads(self) -> dict[str, Workload]:
        """The pool's, and those that went with a removal of the pool."""
        return self._cleared | self.pool.workloads if self._cleared else self.pool.workloads

    def _use_strategy(self) -> None:
        if strategy := self._strategy:
            policy = self.pool.policy
            is_default = policy.actions == Actions.default(policy.strategy)
            actions = Actions.default(strategy) if is_default else policy.actions
            policy = replace(policy, strategy=strategy, actions=actions)
            self.pool.load_state(replace(self.pool.state, policy=policy))

    def play(self, documents: Iterable[Document]) -> None:
        """Each intent gets rounds of its own, so that no budget of steps changes the outcome.

        Reports that follow each other are all applied before the next round, as are provisioning
        messages.
        """
        self.settle()
        for stream, run in groupby(enumerate(documents), key=lambda pair: stream_of(pair[1])):
            for index, document in run:
                self.begin()
                message = self._parse(document)
                if stream == subjects.INTENTS_STREAM:
                    run_round(self.agenda, [message])
                else:
                    apply_fact(self.pool, message)
                self._note(index, message)
                if stream == subjects.INTENTS_STREAM and self._is_unsettled:
                    self.settle()
            self.settle()

    def warnings(self) -> list[queries.Slip]:
        """The likely slips in what was played."""
        asked = queries.WarningsRequest(workloads=list(self.named), settings=self._has_new_settings)
        return list_warnings(self.agenda.index, asked).warnings

    def settle(self) -> None:
        """Run rounds until none is due."""
        self.begin()
        self.finish_settling()

    def finish_settling(self) -> None:
        """As `settle`, but the first round is in the transaction that has already begun."""
        run_round(self.agenda, ())
        while self._is_unsettled:
            self.begin()
            run_round(self.agenda, ())

    @property
    def _is_unsettled(self) -> bool:
        return self.pool.changes.round_at == self.pool.now

    def begin(self) -> None:
        """Start the next transaction."""
        # Time must move, for a report to count as observed after what went before it.
        self.pool.begin(self.pool.now + 1)
        # A dry run cannot wait for the actions that rest between two looks at the pool.
        self.agenda.learn_sizes.rests_until = self.agenda.rebalance.rests_until = 0

    def _note(self, index: int, message: ParsedMessage) -> None:
        if self.pool.changes.removes_pool:
            self._cleared |= self.pool.changes.cleared
            self._use_strategy()
        events = self.pool.changes.events
        if found := next((event for event in events if isinstance(event, InputRejected)), None):
            refusal = queries.Refusal(index=index, reason=found.reason, message=found.message)
            self.rejected.append(refusal)
        elif message.workload is not None:
            self.named[subjects.workload_key(message.workload)] = None
        else:
            self._has_new_settings = True

    def _parse(self, document: Document) -> ParsedMessage:
        if document.get("type") == "pool.configured" and self._strategy:
            document = document | {"strategy": self._strategy}
        try:
            return parse_message(*on_the_wire(document, self.pool.name, self.pool.time))
        except Rejected as rejection:
            return ParsedMessage("", rejection)


def recall_for_documents(documents: Iterable[Document]) -> Recall:
    """The archived workloads that these unchecked messages name or list. No other can matter."""
    ids: list[object] = []
    for document in documents:
        ids.append(document.get("workload"))
        for listed in (document.get("ready"), document.get("not_ready")):
            ids += listed if isinstance(listed, list) else ()
    return Recall(frozenset(subjects.workload_key(id_) for id_ in ids if isinstance(id_, str)))
