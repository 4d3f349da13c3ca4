"""A cluster as it really is: its nodes, a scheduler that goes its own way, and an autoscaler."""

from dataclasses import dataclass

from tests.simulation.amounts import add


@dataclass
class RealPod:
    owner: str | None
    """None for a pod of somebody else's."""
    resources: dict
    selector: dict
    tolerations: list
    node: str | None = None


class Cluster:
    def __init__(self, dice):
        self.dice = dice
        self.groups = [dice.node_group(f"g{n}") for n in range(dice.choice((1, 2, 2)))]
        self.nodes, self.pods, self._made = {}, [], 0
        self.has_stock = dice.chance(0.6)
        self._counts_pods = dice.chance(0.15)
        for group in self.groups:
            if self._counts_pods:
                group["capacity"]["pods"] = dice.choice((2, 3))
            for _ in range(dice.randint(0 if group["can_add"] else 1, 4 - len(self.groups))):
                self._add_node(group)
        for _ in range(dice.choice((0, 0, 1, 2))):
            self._add_stranger()

    def _add_node(self, group):
        self._made += 1
        self.nodes[name := f"n{self._made}"] = group
        return name

    def _add_stranger(self):
        if self.nodes:
            node = self.dice.choice(list(self.nodes))
            self.pods.append(RealPod(None, self.dice.amounts(1, 2, 0.8), {}, [], node))

    def create(self, owner, pod_sets):
        for one in pod_sets:
            terms = one["resources"], one.get("selector", {}), one.get("tolerations", [])
            self.pods += [RealPod(owner, *terms) for _ in range(one["count"])]

    def remove(self, owner):
        self.pods = [pod for pod in self.pods if pod.owner != owner]

    def change(self):
        """Others' pods come or go, or a node is taken away."""
        roll = self.dice.random()
        if roll < 0.5:
            self._add_stranger()
        elif roll < 0.75 or len(self.nodes) < 2:
            self.remove(None)
        else:
            del self.nodes[gone := self.dice.choice(list(self.nodes))]
            self.pods = [pod for pod in self.pods if pod.owner or pod.node != gone]
            for pod in self.pods:
                pod.node = None if pod.node == gone else pod.node

    def relabel(self):
        group = self.dice.choice(self.groups)
        group["labels"] = self.dice.node_group(group["name"])["labels"]

    def schedule(self, *, by_force):
        """Bind each pod to any node with room. By force, one with none is bound all the same."""
        dice = self.dice
        for pod in self.pods:
            if pod.node or not (by_force or dice.chance(0.85)):
                continue
            usable = [group for group in self.groups if _may_use(pod, group)]
            roomy = [n for n, g in self.nodes.items() if g in usable and self._has_room(n, pod)]
            growing = [group for group in usable if group["can_add"]]
            if roomy:
                pod.node = dice.choice(roomy)
            elif growing and (by_force or (self.has_stock and dice.chance(0.6))):
                group = dice.choice(growing)
                group["can_add"] -= 1
                node = self._add_node(group)
                pod.node = node if by_force or self._has_room(node, pod) else None
            elif by_force:
                pod.node = dice.choice(list(self.nodes) or [self._add_node(self.groups[0])])

    def _has_room(self, node, pod):
        wanted = self._sum([pod, *(other for other in self.pods if other.node == node)])
        return all(amount <= self.nodes[node]["capacity"].get(r, 0) for r, amount in wanted.items())

    def _sum(self, pods, *, on_a_node=True):
        total = {}
        for pod in pods:
            add(total, pod.resources | ({"pods": 1} if on_a_node and self._counts_pods else {}))
        return {resource: round(amount, 3) for resource, amount in total.items()}

    def is_pending(self, owner):
        return any(pod.owner == owner and not pod.node for pod in self.pods)

    def held_by(self, owner):
        return self._sum((p for p in self.pods if p.owner == owner and p.node), on_a_node=False)

    def held_by_others(self):
        return self.held_by(None)

    def nodes_of(self, owner):
        own = [pod for pod in self.pods if pod.owner == owner and pod.node]
        return {pod.node: self._sum(p for p in own if p.node == pod.node) for pod in own}

    def capacity(self):
        return {
            resource: sum(group["capacity"].get(resource, 0) for group in self.nodes.values())
            for resource in self.dice.resources
        }

    def report(self):
        requested = {n: self._sum(pod for pod in self.pods if pod.node == n) for n in self.nodes}
        return [
            group | {"nodes": {n: requested[n] for n in self.nodes if self.nodes[n] is group}}
            for group in self.groups
        ]


def _may_use(pod, group):
    """A label that the group lacks may be the target's, so only another value rules it out."""
    labels = group["labels"]
    is_selected = all(labels[k] in values for k, values in pod.selector.items() if k in labels)
    return is_selected and set(group["taints"]) <= set(pod.tolerations)
