"""Where the docs leave Billet a choice that no event shows, the checker tries each one.

It starts with its best guess. A judgement fails only if it fails however the choices were made.
Each time that the guess was not enough is counted, so that this cannot hide a check that is idle.
"""

from collections import Counter, deque

_MOST_TRIES = 2000


class Broken(AssertionError):
    """Billet broke a promise. `check` names which."""

    def __init__(self, check, message):
        super().__init__(f"{check}: {message}")
        self.check = check


class OpenChoices:
    def __init__(self):
        self.needed = Counter()
        """By kind of choice, the judgements that passed only by another than the best guess."""
        self.asked = {}
        """The options of each choice that the present judgement has met."""
        self._made = {}

    def pick(self, kind, subject, options):
        """One of the options, the best guess first. It is the same throughout one judgement."""
        options = list(dict.fromkeys(options))
        if len(options) == 1:
            return options[0]
        key = (kind, subject)
        return self._made.get(key, self.asked.setdefault(key, options)[0])

    def allow(self, judge, *arguments):
        """Run a judgement that changes nothing, with the fewest departures from the guesses."""
        line, seen, faults = deque([{}]), set(), []
        while line and len(faults) < _MOST_TRIES:
            self._made, self.asked = line.popleft(), {}
            try:
                result = judge(*arguments)
            except Broken as fault:
                faults.append(fault)
                line += self._departures(seen)
            else:
                self.needed.update({kind for kind, _ in self._made})
                return result
        raise faults[0]

    def _departures(self, seen):
        for key, options in self.asked.items():
            for option in options[1:] if key not in self._made else ():
                made = self._made | {key: option}
                if (mark := frozenset(made.items())) not in seen:
                    seen.add(mark)
                    yield made
