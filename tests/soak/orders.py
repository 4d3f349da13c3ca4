"""What the requester asks for under each ID. Only its size ever changes, by a resize."""

from dataclasses import dataclass, field

from tests.soak.amounts import GI, Amounts
from tests.soak.loads import LEAF_QUEUES
from tests.soak.record import SentMessage


@dataclass(eq=False)
class Order:
    name: str
    requested: Amounts
    """With its pods."""
    resized: Amounts | None = None
    """The other size that it may be given. One of the two is larger in both cpu and memory."""
    pods: tuple = ()
    """The cpu of each. They are alike."""
    queue: str = "default"
    priority: int = 0
    is_preemptible: bool = False
    is_movable: bool = False
    gang: tuple = ()
    """The IDs of all the members. They are alike."""

    is_wanted: bool = False
    wanted_size: Amounts | None = None
    refusal: SentMessage | None = None
    """One that may have ended its latest resize."""
    sent_messages: list[SentMessage] = field(default_factory=list)

    @property
    def sizes(self):
        """The least and the most."""
        return sorted((self.requested, self.resized or self.requested))

    @property
    def is_answered(self):
        return not self.sent_messages or bool(self.sent_messages[-1].answer)

    def request(self):
        body = {
            "type": "workload.requested",
            "workload": self.name,
            "resources": (self.requested - Amounts(cpu=sum(self.pods))).written(),
            "queue": self.queue,
            "priority": self.priority,
            "preemptible": self.is_preemptible,
            "movable": self.is_movable,
        }
        if self.pods:
            body["pods"] = [{"count": len(self.pods), "resources": {"cpu": self.pods[0]}}]
        if self.gang:
            body["gang"] = {"name": f"gang-of-{self.gang[0]}", "size": len(self.gang)}
        return body


def make_orders(load, dice):
    orders = {}
    while len(orders) < load.ids:
        count = dice.choice([2, 3]) if load.has("gangs") and dice.random() < 0.12 else 1
        names = tuple(f"w{len(orders) + n}" for n in range(count))
        terms = _a_size(load, dice, is_alone=count == 1) | _terms(load, dice)
        orders |= {name: Order(name, gang=names * (count > 1), **terms) for name in names}
    return orders


def _a_size(load, dice, *, is_alone):
    size = Amounts(dice.randint(1, 5), dice.randint(1, 10) * GI)
    if load.has("nodes") and dice.random() < 0.3:
        pods = (dice.randint(2, 4),) * dice.randint(1, 2)
        return {"requested": size._replace(cpu=sum(pods)), "pods": pods}
    if load.has("devices") and dice.random() < 0.4:
        size = size._replace(gpu=dice.choice([0.25, 0.5, 0.75, 0.75, 1, 2]))
    if load.has("resizes") and is_alone and dice.random() < 0.5:
        grown = size + Amounts(dice.randint(1, 4), dice.randint(1, 6) * GI)
        requested, resized = (size, grown) if dice.random() < 0.8 else (grown, size)
        return {"requested": requested, "resized": resized}
    return {"requested": size}


def _terms(load, dice):
    priority = dice.choice([0, 0, 1, 2])
    is_preemptible = priority < 2 and dice.random() < 0.7
    return {
        "queue": dice.choice(LEAF_QUEUES) if load.has("queues") else "default",
        "priority": priority,
        "is_preemptible": is_preemptible,
        "is_movable": dice.random() < 0.75 if load.has("moves") else is_preemptible,
    }
