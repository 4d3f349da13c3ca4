"""The few fields of Kubernetes' objects that the agent reads. Decoding skips the rest."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from billet.errors import Rejected
from billet.quantities import parse_quantity
from billet_services.agents.kubernetes.selector import Requirement
from billet_services.agents.snapshot import LARGEST_AMOUNT, Amounts, CollectionFailed

Quantities = dict[str, str]


def amounts(quantities: Mapping[str, str], *, round_up: bool = True) -> Amounts:
    result = {}
    for name, quantity in quantities.items():
        try:
            result[name] = parse_quantity(quantity, round_up=round_up)
        except Rejected as error:
            if error.reason != "too_large":
                raise CollectionFailed(
                    f"Kubernetes gave a bad quantity of {name}: {error}"
                ) from error
            result[name] = LARGEST_AMOUNT
    return result


class _Object(Struct, frozen=True, rename="camel", gc=False):
    pass


class Owner(_Object, frozen=True):
    kind: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(_Object, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Condition(_Object, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


def has_condition(conditions: Sequence[Condition], kind: str) -> bool:
    return any(each.type == kind and each.status == "True" for each in conditions)


def reason_of(conditions: Sequence[Condition], kind: str) -> str | None:
    return next((each.reason for each in conditions if each.type == kind), None)


class Namespace(_Object, frozen=True):
    metadata: Metadata


class Taint(_Object, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def repels(self) -> bool:
        return self.effect != "PreferNoSchedule"


class NodeSpec(_Object, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(_Object, frozen=True):
    allocatable: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class Node(_Object, frozen=True):
    metadata: Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    def allocatable(self) -> Amounts:
        return amounts(self.status.allocatable, round_up=False)


class NodeMetrics(_Object, frozen=True):
    metadata: Metadata
    usage: Quantities = field(default_factory=dict)


class Requirements(_Object, frozen=True):
    requests: Quantities = field(default_factory=dict)


class Container(_Object, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    restart_policy: str = ""


class ContainerStatus(_Object, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    allocated_resources: Quantities = field(default_factory=dict)


class Toleration(_Object, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class NodeTerm(_Object, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeTerms(_Object, frozen=True):
    terms: tuple[NodeTerm, ...] = field(name="nodeSelectorTerms", default=())


class NodeAffinity(_Object, frozen=True):
    required: NodeTerms | None = field(
        name="requiredDuringSchedulingIgnoredDuringExecution", default=None
    )


class Affinity(_Object, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()


class PodSpec(_Object, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = field(default_factory=dict)
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Quantities = field(default_factory=dict)
    scheduling_gates: tuple[object, ...] = ()


class PodStatus(_Object, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Requirements = Requirements()
    allocated_resources: Quantities = field(default_factory=dict)
    nominated_node_name: str = ""


class Pod(_Object, frozen=True):
    metadata: Metadata
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_unschedulable(self) -> bool:
        return reason_of(self.status.conditions, "PodScheduled") == "Unschedulable"


class PodTemplate(_Object, frozen=True):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()


class JobSpec(_Object, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    template: PodTemplate = PodTemplate()


class JobStatus(_Object, frozen=True):
    succeeded: int = 0
    failed_indexes: str = ""
    conditions: tuple[Condition, ...] = ()


class Job(_Object, frozen=True):
    metadata: Metadata
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def ended(self) -> bool:
        return self.failed or has_condition(self.status.conditions, "Complete")

    @property
    def pods_wanted(self) -> int:
        """How many pods its controller would have at once, as things stand."""
        spec, status = self.spec, self.status
        if spec.completions is None:
            # In a work queue, the first success means that no work is left for a new pod.
            return 0 if status.succeeded else spec.parallelism
        # Indexes are written like `1,3-5`.
        runs = (run.split("-") for run in status.failed_indexes.split(",") if run)
        given_up = sum(int(run[-1]) - int(run[0]) + 1 for run in runs)
        return min(spec.parallelism, spec.completions - status.succeeded - given_up)

    @property
    def failed(self) -> bool:
        return has_condition(self.status.conditions, "Failed")


class ControlPlaneStatus(_Object, frozen=True):
    conditions: tuple[Condition, ...] | None = None


class HostedControlPlane(_Object, frozen=True):
    metadata: Metadata
    status: ControlPlaneStatus = ControlPlaneStatus()
