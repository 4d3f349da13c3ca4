"""An intent or a provisioning message that was stored once is answered once, in its turn."""

import weakref

from tests.soak.checks.promises import OUT_OF_ORDER


class Answers:
    def __init__(self, checked):
        self._checked = checked
        self._answered = weakref.WeakSet()
        self._last_stored = {}

    def judge(self, sent):
        """For the message that the next event answers."""
        if sent.tries > 1 or not sent.stored or ".report." in sent.subject:
            return
        self._checked["answers"] += 1
        wipes, stream, sequence = sent.stored
        if sent in self._answered:
            yield OUT_OF_ORDER, "it was sent once, and is answered again"
        elif sequence < self._last_stored.get((wipes, stream), 0):
            yield OUT_OF_ORDER, f"{str(sent)[:400]} was overtaken"
        self._answered.add(sent)
        self._last_stored[wipes, stream] = sequence
