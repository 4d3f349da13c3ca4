"""A host's GPUs as they really are, and who is on which."""

from math import ceil

_NAMES = ("2", "10", "0", "1")


class Cards:
    def __init__(self, dice):
        self.dice = dice
        self.names = _NAMES[: dice.choice((1, 2, 2, 3, 4))]
        self.given = {}
        self.knows_shares, self.knows_sizes = dice.chance(0.65), dice.chance(0.6)
        self._others = {}
        """Shares that no listed workload explains."""
        if dice.chance(0.2):
            self.change()

    def give(self, guest, amount, asked):
        """The devices asked for, or else any: the idle ones first."""
        if not asked or not set(asked) <= set(self.names):
            busy = {name for names in self.given.values() for name in names}
            shuffled = self.dice.sample(self.names, len(self.names))
            asked = sorted(shuffled, key=lambda name: name in busy)[: ceil(amount)]
        self.given[guest] = list(asked)

    def remove(self, guest):
        self.given.pop(guest, None)

    def change(self):
        """A device fails or is added, or something else starts to use one."""
        dice = self.dice
        if dice.chance(0.4):
            self.names = _NAMES[: dice.randint(1, 4)]
        else:
            self._others = {dice.choice(self.names): dice.choice((0, 0.25, 0.5))}

    def report(self, sizes):
        use = {name: self._others.get(name, 0) for name in _NAMES}
        for guest, names in self.given.items():
            for name in names:
                use[name] += sizes[guest].get("gpu", 0) / len(names)
        return {name: min(1, round(use[name], 3)) * self.knows_shares for name in self.names}
