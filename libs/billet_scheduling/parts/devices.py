"""Choosing among the devices of one resource.

`free` is what is free on each device, from the lowest name up. A need of up to 1 comes from one
device, and more than 1 takes that many wholly free ones.
"""

from billet_scheduling.model.amounts import ONE, Amounts


def is_divisible(need: int) -> bool:
    """False for an amount such as 1.5, which no devices can give."""
    return need <= ONE or not need % ONE


def count_for(need: int) -> int:
    return -(-need // ONE)


def share_of_each(need: int) -> int:
    return min(need, ONE)


def can_hold_pods(needs: list[tuple[int, int]]) -> bool:
    """Whether pods, each a need and a count, fit the devices that their sum would be given."""
    fractions = {need for need, _ in needs if need % ONE}
    if not fractions or sum(need * count for need, count in needs) <= ONE:
        return True
    return len(fractions) == 1 and not ONE % fractions.pop()


def most_for_one(free: Amounts) -> int:
    """A workload fits if it needs no more than this, and its need is divisible."""
    return list(free.values()).count(ONE) * ONE or max(0, *free.values())


def copies(free: Amounts, need: int) -> int:
    """How many workloads with this need they have room for."""
    share = share_of_each(need)
    shares = sum(left // share for left in free.values() if left > 0)
    return shares // count_for(need) if is_divisible(need) else 0


def choose(free: Amounts, need: int) -> tuple[str, ...]:
    """The fullest devices that have room, and then the lowest names; or else the emptiest."""
    share, count = share_of_each(need), count_for(need)
    fitting = [name for name, left in free.items() if left >= share]
    if len(fitting) < count:
        return tuple(sorted(free, key=free.__getitem__, reverse=True)[:count])
    return tuple(sorted(fitting, key=free.__getitem__)[:count])
