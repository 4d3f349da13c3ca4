"""What a pool's targets have between them, in any state. Settings are compared with this."""

from collections import defaultdict
from functools import cached_property

from billet_scheduling.model.amounts import Amounts, add_to, larger
from billet_scheduling.model.resource_models import groups_by_model, model_name
from billet_scheduling.state.pool import Pool


class Inventory:
    def __init__(self, pool: Pool) -> None:
        self.targets = [target for target in pool.targets.values() if not target.removed]
        self.largest: Amounts = {}
        """The most that one target reports of each resource, today or at its ceiling."""
        self.totals: Amounts = {}
        self.resources: set[str] = set()
        """Those that a target has, could scale up to, or is told not to check."""
        for target in self.targets:
            most = larger(target.report.capacity, target.report.ceiling)
            self.largest = larger(self.largest, most)
            add_to(self.totals, most)
            self.resources.update(target.report.capacity, most, target.config.ceiling)
            self.resources.update(_unchecked(target.config.overcommit))
        stores = (store for target in self.targets for store in target.report.shared.items())
        shared = {name: store.capacity for name, store in stores}
        self.largest, self.totals = self.largest | shared, self.totals | shared
        self.resources.update(shared, _unchecked(pool.policy.overcommit))
        self.model_labels = pool.policy.models
        self.models = {
            model_name(resource, model)
            for resource, label in self.model_labels.items()
            for target in self.targets
            for model in groups_by_model(target, resource, label)
            if model
        }

    @property
    def is_empty(self) -> bool:
        """No target has reported a capacity yet, so nothing can be called a slip."""
        return not self.largest

    @cached_property
    def has_nodes(self) -> bool:
        return any(target.report.node_groups for target in self.targets)

    @cached_property
    def labels(self) -> dict[str, set[str]]:
        """Each label, with its values."""
        labels: defaultdict[str, set[str]] = defaultdict(set)
        for target in self.targets:
            own = target.report.labels | target.config.labels | {"name": target.name}
            for label, value in own.items():
                labels[label].add(value)
        for label in self.model_labels.values():
            labels[label].update(self._on_groups.get(label, ()))
        return {label: values for label, values in labels.items() if values}

    @cached_property
    def node_labels(self) -> dict[str, set[str]]:
        """Those that a pod's selector can match."""
        own, on_groups = self.labels, self._on_groups
        return {
            label: {*own.get(label, ()), *on_groups.get(label, ())} for label in own | on_groups
        }

    @cached_property
    def _on_groups(self) -> dict[str, set[str]]:
        labels: defaultdict[str, set[str]] = defaultdict(set)
        for group in (group for target in self.targets for group in target.report.node_groups):
            for label, value in group.labels.items():
                labels[label].add(value)
        return dict(labels)


def _unchecked(overcommit: dict[str, int]) -> list[str]:
    return [resource for resource, share in overcommit.items() if not share]
