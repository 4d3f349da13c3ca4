"""Random messages. Sizes are small and close together, so that workloads contend."""

from random import Random

ACTIONS = ("allocate", "consolidation", "reclaim", "preempt", "stalegangeviction")
RESOURCES = ("cpu", "gpu", "ram")
ZONES = ("a", "b")
MODELS = ("a100", "t4")
LONGEST_TIMER_S = 20
HARDWARE = {"devices": 0.45, "nodes": 0.5, "models": 0.45, "readiness": 0.3}
UPKEEP = {"sizes": 0.45, "adoption": 0.25, "resizes": 0.5, "moves": 0.35, "bundles": 0.3}
UPKEEP |= {"rebalance": 0.4, "failover": 0.35, "store": 0.3}
STORE = "ceph"
"""The one shared resource."""


class Dice(Random):
    """Each world has a few of the features, so that those few meet often."""

    def __init__(self, seed):
        super().__init__(seed)
        self.resources = RESOURCES[: self.choice((1, 1, 2, 2, 3))]
        chances = {"queues": 0.6, "gangs": 0.45, "labels": 0.3, "groups": 0.25, "probes": 0.15}
        chances |= {"gates": 0.2, "ceilings": 0.25, "margins": 0.25, "defaults": 0.15}
        self.features = {name for name, chance in chances.items() if self.chance(chance)}
        self.targets = [f"t{n}" for n in range(self.choice((1, 1, 2, 2, 2, 3, 4)))]
        self._add_hardware(Random(f"hardware {seed}"))
        self._add_upkeep(Random(f"upkeep {seed}"))
        self._add_time(Random(f"time {seed}"))
        self.parents = self._tree() if "queues" in self.features else {}
        self.leaves = [name for name in self.parents if name not in self.parents.values()]

    def _add_hardware(self, dice):
        """Half of the worlds have none. The choice takes no roll from the story of those."""
        if dice.random() < 0.5:
            return
        while not self.features & HARDWARE.keys():
            self.features |= {name for name, chance in HARDWARE.items() if dice.random() < chance}
        self.resources, self.targets = (
            dice.choice((("gpu",), ("cpu", "gpu"))),
            self.targets[: dice.choice((2, 3))],
        )
        if "nodes" in self.features and dice.random() < 0.4:
            self.features.add("ceilings")

    def _add_upkeep(self, dice):
        """Half of the worlds look after what runs. They need targets to move between."""
        if dice.random() < 0.5:
            return
        while not self.features & UPKEEP.keys():
            self.features |= {name for name, chance in UPKEEP.items() if dice.random() < chance}
        self.features.add("upkeep")
        count = dice.choice((2, 2, 3) if self.features & HARDWARE.keys() else (2, 3, 3, 4))
        self.targets = [f"t{n}" for n in range(count)]
        # With fewer of the other features, more workloads get as far as running.
        for name in ("queues", "gangs", "nodes", "gates"):
            if dice.random() < 0.4:
                self.features.discard(name)
        if "rebalance" in self.features and dice.random() < 0.4:
            self.features |= {"groups", "labels"}

    def _add_time(self, dice):
        """In a fifth of the worlds, requests say how long they run, and room is held early."""
        if dice.random() < 0.2:
            self.features.add("durations")
            self.features |= {"deadlines"} if dice.random() < 0.4 else set()

    def chance(self, probability):
        return self.random() < probability

    def has(self, feature, probability=1.0):
        return feature in self.features and self.chance(probability)

    def amounts(self, low, high, probability=1.0):
        return {r: self.randint(low, high) for r in self.resources if self.chance(probability)}

    def _tree(self):
        parents = {}
        for n in range(self.randint(2, 5)):
            parents[f"q{n}"] = self.choice(list(parents)) if n > 1 and self.chance(0.5) else None
        return parents

    def policy(self):
        policy = {
            "strategy": self.choice(("spread", "pack", "balance")),
            "prefer_fewer_guests": self.chance(0.15),
            "in_quota_reclaim": self.chance(0.4),
            "on_overdue": self.choice(("hold", "hold", "release")),
            "max_moves": self.choice((0, 1, 2, 16, 16)),
            "report_ttl": 3 * LONGEST_TIMER_S,
            "provision_timeout": LONGEST_TIMER_S,
            "lost_after": self.choice((4, LONGEST_TIMER_S)),
            "retry_after": self.choice((3, 10)),
            "probe_timeout": 5,
            "eviction_timeout": self.choice((12, LONGEST_TIMER_S)),
            "stale_gang_after": self.choice((0, 2, 8)),
            "min_runtime": self.choice((0, 0, 0, 6)),
        }
        if self.chance(0.5):
            actions = ["allocate", *(name for name in ACTIONS[1:] if self.chance(0.8))]
            policy["actions"] = self.sample(actions, len(actions))
        elif self.chance(0.3):
            policy["actions"] = {self.choice(ACTIONS[1:]): self.chance(0.5)}
        if self.chance(0.15):
            policy["rank_by"] = self.sample(self.resources, self.randint(1, len(self.resources)))
        if self.chance(0.2):
            policy["starvation_after"] = self.choice((2, 9))
        if self.has("ceilings"):
            policy["fit_against"] = self.choice(("current_then_ceiling", "current", "ceiling"))
        if self.has("margins", 0.6):
            policy["overcommit"] = self._overcommit()
        if self.has("defaults"):
            policy["default_resources"] = self.amounts(1, 2, 0.7)
            policy["learn"] = [r for r in self.resources if self.chance(0.4)]
        if self.has("models", 0.8):
            policy["models"] = {"gpu": "model"}
        if self.has("readiness", 0.9):
            policy["ready_timeout"] = self.choice((8, 15))
            policy["ceiling_retry_after"] = self.choice((5, LONGEST_TIMER_S))
        if "durations" in self.features and self.chance(0.9):
            policy["starvation_after"] = self.choice((0, 0, 2))
        return policy | self._upkeep_policy()

    def _upkeep_policy(self):
        policy = {}
        if self.has("adoption", 0.85):
            policy["adopt_listed"] = True
        if self.has("failover", 0.85):
            policy["survive_loss_of"] = self.choice(("name", "name", "zone"))
        if self.has("rebalance", 0.85):
            policy["strategy"] = "spread"
        if self.has("rebalance", 0.9):
            policy["rebalance"] = {
                "by": self.choice(("usage", "requested")),
                "threshold": self.choice((5, 20, 20, 40)),
                "after": self.choice((0, 6)),
                "cooldown": self.choice((0, 8, LONGEST_TIMER_S - 2)),
                "max_moves": self.choice((1, 2, 4)),
            }
        if self.has("store", 0.2):
            policy["overcommit"] = {STORE: self.choice((0, 75, 150))}
        return policy

    def _overcommit(self):
        return {self.choice(self.resources): self.choice((0, 75, 150, 200))}

    def target(self, name):
        target = {"name": name, "probe": self.has("probes", 0.6)}
        if self.chance(0.9):
            target["labels"] = {"zone": self.choice(ZONES)}
        if self.has("labels", 0.25):
            target["taints"] = ["spot"]
        if self.has("labels", 0.05):
            target["schedulable"] = False
        if self.has("ceilings", 0.3):
            target["ceiling"] = self.amounts(4, 10, 0.7)
        if self.has("margins", 0.4):
            target["headroom"] = self.amounts(0, 2, 0.5)
        if self.has("margins", 0.25):
            target["overcommit"] = self._overcommit()
        if self.has("models", 0.15):
            target["labels"] = target.get("labels", {}) | self.model_labels(1)
        return target

    def model_labels(self, probability):
        return {"model": self.choice(MODELS)} if self.has("models", probability) else {}

    def node_group(self, name):
        return {
            "name": name,
            "labels": self.model_labels(0.8) | ({"disk": "ssd"} if self.chance(0.5) else {}),
            "taints": ["special"] if self.chance(0.15) else [],
            "capacity": self.amounts(2, 4, 0.95),
            "can_add": self.choice((0, 1, 1, 2)) if self.has("ceilings") else 0,
        }

    def queue(self, name):
        return {
            "name": name,
            "parent": self.parents[name] if self.chance(0.97) else self.choice(("q0", "absent")),
            "priority": self.choice((0, 0, 1, 2)),
            "weight": self.choice((0, 1, 1, 1, 2, 3)),
            "quota": self.amounts(0, 8, 0.8) | self._by_model(0, 5, 0.6) | self._stored(2, 8, 0.3),
            "limit": self.amounts(3, 10, 0.2)
            | self._by_model(1, 5, 0.15)
            | self._stored(2, 8, 0.2),
        }

    def _stored(self, low, high, probability):
        return {STORE: self.randint(low, high)} if self.has("store", probability) else {}

    def _by_model(self, low, high, probability):
        return {
            f"gpu:{m}": self.randint(low, high) for m in MODELS if self.has("models", probability)
        }

    def _some_models(self):
        return {"model": self.sample(MODELS, self.randint(1, 2))}

    def terms(self):
        """What the members of a gang must agree on."""
        queue = self.choice(self.leaves) if self.leaves and self.chance(0.97) else "default"
        needs_cover = self.has("failover", 0.5 if self.leaves else 0.75)
        is_firm = needs_cover or (not self.leaves and self.has("durations", 0.6))
        return {"queue": queue, "preemptible": self.chance(0.85) and not is_firm}

    def gang(self, name):
        together_by = self.choice((None, None, None, "zone", "name"))
        return {"name": name, "size": self.choice((1, 2, 2, 2, 3)), "together_by": together_by}

    def wishes(self):
        """What a request may change at any time."""
        wishes = {"priority": self.choice((0, 0, 1, 2, 3))}
        if self.chance(0.3):
            wishes["movable"] = self.chance(0.7)
        if self.has("labels", 0.5):
            wishes[self.choice(("selector", "avoid", "prefer"))] = {"zone": [self.choice(ZONES)]}
        if self.has("labels", 0.6):
            wishes["tolerations"] = ["spot"]
        if self.has("groups", 0.6):
            wishes["group"] = "flock"
            wishes["spread_by"] = self.choice((None, "zone"))
            wishes["max_per_domain"] = self.choice((None, 1, 2))
        if self.has("gates", 0.25):
            wishes["gates"] = ["review"]
        if self.has("models", 0.45):
            wishes["selector"] = wishes.get("selector", {}) | self._some_models()
        elif self.has("models", 0.15):
            wishes["avoid"] = wishes.get("avoid", {}) | {"model": [self.choice(MODELS)]}
        if self.has("upkeep", 0.6):
            wishes["movable"] = True
        if self.has("bundles", 0.5):
            wishes["bundle"] = self.choice(("shop", "shop", "mail"))
        return wishes | self.times()

    def times(self):
        """Nothing keeps a guest to its duration, so many end early and many overrun."""
        times = {}
        if self.has("durations", 0.85):
            times["duration"] = self.choice((2, 5, 5, 12, 30, 90, 600))
        if self.has("deadlines", 0.4):
            times["wait_timeout"] = self.choice((0, 4, 15, 60))
        return times

    def listed_request(self):
        """What an agent may ask for a guest."""
        wishes = self.wishes()
        allowed = ("group", "spread_by", "max_per_domain", "bundle", "selector", "movable")
        return {field: wishes[field] for field in allowed if field in wishes}

    def size(self):
        size = {
            r: self.choice((0, 1, 1, 1, 2, 2, 2, 3, 4)) for r in self.resources if self.chance(0.85)
        }
        if self.has("devices", 0.8):
            size["gpu"] = self.choice((0.25, 0.3, 0.4, 0.5, 0.5, 0.6, 0.6, 0.75, 1, 1, 1, 1.5, 2))
        return size | self._stored(1, 3, 0.7)

    def modest_size(self):
        return self.amounts(1, 2) | self._stored(1, 2, 0.6)

    def new_amounts(self):
        """For a resize, or for a guest that changes unasked."""
        resource = self.choice(self.resources)
        amounts = self.amounts(1, 4, 0.3) | {resource: self.choice((0, 1, 2, 2, 3, 3, 4, 5))}
        if "gpu" in amounts and self.has("devices", 0.8):
            amounts["gpu"] = self.choice((0.25, 0.5, 0.75, 1, 2))
        return amounts | self._stored(1, 5, 0.4)

    def needs(self, size):
        """What a request may not change while it has a place: this size, perhaps as pods."""
        if self.has("devices", 0.3):
            size = size | {"gpu": self.choice((0.3, 0.5, 0.6))}
        if not self.has("nodes", 0.85):
            return {"resources": size, "pods": []}
        stored = {STORE: size.pop(STORE)} if STORE in size else {}
        pods = [self._pod_set(size, self.choice((1, 1, 1, 2, 2, 3)))]
        if self.chance(0.2):
            pods.append(self._pod_set(self.amounts(1, 2, 0.8), 1))
        return {"resources": self.amounts(0, 1, 0.1) | stored, "pods": pods}

    def _pod_set(self, size, count):
        resources = {r: min(amount, 4 - count) for r, amount in size.items()}
        selector = self._some_models() if self.has("models", 0.25) else {}
        if self.chance(0.1):
            selector |= self.choice(({"disk": ["ssd"]}, {"zone": [self.choice(ZONES)]}))
        tolerations = ["special"] if self.chance(0.6) else []
        return {
            "count": count,
            "resources": resources,
            "selector": selector,
            "tolerations": tolerations,
        }
