"""An import path of release 0.1 and its names, kept for the programs that use them."""

from collections.abc import AsyncGenerator, Iterable

from billet._transport.nats_client import TICK_S as TICK_S
from billet._transport.sender import *  # noqa: F403
from billet._transport.sender import PreparedMessage, Sender, prepare
from billet.events import AnyEvent

Letter = PreparedMessage
letter_for = prepare


class Courier(Sender):
    def deliver(
        self, letters: Iterable[Letter], *, timeout_s: float | None
    ) -> AsyncGenerator[AnyEvent, None]:
        return self.send_all(letters, timeout_s=timeout_s)
