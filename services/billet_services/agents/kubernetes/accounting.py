"""A cluster's objects, added up into one snapshot. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from billet import limits
from billet.errors import quoted
from billet_services.agents.kubernetes.listings import Listings, Part
from billet_services.agents.kubernetes.node_accounts import NodeAccounts, PendingPod
from billet_services.agents.kubernetes.node_groups import NodeGroups, Seen
from billet_services.agents.kubernetes.node_kinds import node_groups_of
from billet_services.agents.kubernetes.node_labels import choose_labels, is_per_node
from billet_services.agents.kubernetes.objects import (
    HostedControlPlane,
    Job,
    Metadata,
    Namespace,
    Node,
    NodeMetrics,
    Pod,
    amounts,
    has_condition,
)
from billet_services.agents.kubernetes.placeholders import OWNER_LABEL
from billet_services.agents.kubernetes.pod_needs import PodNeeds
from billet_services.agents.kubernetes.pod_requests import pod_requests
from billet_services.agents.kubernetes.selector import Selector
from billet_services.agents.kubernetes.target_nodes import TargetNodes
from billet_services.agents.snapshot import Amounts, Snapshot, State

WORKLOAD_ANNOTATION = "billet/workload"


@dataclass(frozen=True)
class Scope:
    """Which part of a cluster is the target, and how its workloads are identified."""

    selector: Selector = field(default_factory=Selector)
    annotation: str = WORKLOAD_ANNOTATION
    groups: NodeGroups = field(default_factory=NodeGroups)
    hosted_control_planes: bool = False
    """Each workload is a namespace's HostedControlPlane, which says when it is ready."""
    usage: bool = True
    with_nodes: bool = True
    node_labels: tuple[str, ...] = ()
    """Labels to report besides the usual ones."""
    placeholder_owner: str = ""
    """Marks the placeholders of this target's own probes."""

    def named_labels(self) -> list[str]:
        """The labels that the user has named in any way, which are all reported."""
        stated = (key for labels in self.groups.node_labels.values() for key in labels)
        selected = (each.key for each in self.selector.requirements if not is_per_node(each.key))
        keys = (self.groups.label, *self.node_labels, *stated, *selected)
        return list(dict.fromkeys(filter(None, keys)))


PRESETS = {
    "aro-hcp": Scope(
        Selector.parse("aro-hcp.azure.com/role=worker"),
        annotation="azure.microsoft.com/hcp-cluster-azure-resource-id",
        hosted_control_planes=True,
    )
}


class SnapshotBuilder:
    """Takes a cluster's objects page by page, so that its pods are never all in memory.

    Give it the namespaces and Jobs first, because counting a pod depends on them.
    """

    def __init__(self, scope: Scope, nodes: Sequence[Node], seen: Seen) -> None:
        self._scope = scope
        self._nodes = TargetNodes(nodes, scope.selector, scope.groups, seen)
        self._accounts = NodeAccounts(self._nodes)
        self._listings = Listings()
        self._pending: Counter[PendingPod] = Counter()
        self._has_metrics = False
        self._namespaces: dict[str, str] = {}
        self._jobs: dict[str, tuple[str, Job]] = {}
        self._finished_jobs: set[str] = set()
        self._pods_of_job: Counter[str] = Counter()
        self._snapshot = Snapshot()
        if not self._nodes.open and not self._nodes.growth:
            self._snapshot.healthy = False
            self._snapshot.warnings.add(
                f"none of the {len(self._nodes.selected)} nodes that match takes work: each is "
                "not ready, cordoned, virtual or under a system taint; the target is reported as "
                "unhealthy, so check the nodes and --selector"
            )

    def add_namespaces(self, namespaces: Iterable[Namespace]) -> None:
        for namespace in namespaces:
            if workload := self._annotated_id(namespace.metadata):
                self._namespaces[namespace.metadata.name] = workload
                self._listings.add(workload, Part.NAMESPACE, State.IDLE, is_here=True)

    def add_control_planes(self, planes: Iterable[HostedControlPlane] | None) -> None:
        """`planes` is None if the cluster has no such API, and therefore no control planes."""
        if planes is None:
            self._snapshot.warnings.add(
                "the cluster has no HostedControlPlane API, so no workload can be ready; "
                "check the context, or leave out --preset"
            )
        for plane in planes or ():
            available = has_condition(plane.status.conditions or (), "Available")
            workload = self._namespaces.get(plane.metadata.namespace)
            state = State.READY if available else State.NOT_READY
            self._listings.add(workload, Part.NAMESPACE, state, is_here=True)

    def add_jobs(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            workload = (
                self._annotated_id(job.spec.template.metadata)
                or self._annotated_id(job.metadata)
                or self._namespaces.get(job.metadata.namespace, "")
            )
            if job.ended and not _may_run_again(job, workload):
                self._finished_jobs.add(job.metadata.uid)
            if workload:
                self._jobs[job.metadata.uid] = (workload, job)

    def add_metrics(self, metrics: Iterable[NodeMetrics]) -> None:
        self._has_metrics = True
        for node in metrics:
            if account := self._accounts.by_name.get(node.metadata.name):
                account.usage = amounts(node.usage)

    def add_pods(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            # Billet already holds a reservation for the workload of this target's placeholder.
            if pod.metadata.labels.get(OWNER_LABEL) != self._scope.placeholder_owner:
                self._add_pod(pod)

    def snapshot(self) -> Snapshot:
        """Call it once, when all objects are in."""
        for uid, (workload, job) in self._jobs.items():
            part = Part.ENDED_JOB if job.ended else Part.UNFINISHED_JOB
            state = _job_state(job, workload, self._pods_of_job[uid])
            is_here = self._is_here(Pod(job.metadata, job.spec.template.spec))
            self._listings.add(workload, part, state, is_here=is_here)
        snapshot, accounts = self._snapshot, self._accounts
        # Usage is read before the pending pods are charged, because they use nothing yet.
        snapshot.usage = accounts.usage() if self._has_metrics else {}
        accounts.lay_out(self._pending)
        snapshot.capacity, snapshot.ceiling = accounts.capacity(), accounts.ceiling()
        snapshot.requested = accounts.requested()
        if self._scope.with_nodes:
            self._add_node_groups()
        self._listings.write_to(snapshot)
        if self._scope.hosted_control_planes:
            _leave_out_system_pods(
                snapshot, _minus(snapshot.requested, accounts.requested_by_workloads())
            )
        return snapshot

    def _add_node_groups(self) -> None:
        growth = self._nodes.growth
        nodes = [*self._nodes.open.values(), *(node for each in growth for node in each.examples)]
        labels = choose_labels(nodes, self._scope.named_labels())
        self._snapshot.node_groups = node_groups_of(
            self._accounts.by_name.values(), growth, labels.keys, self._scope.groups.label
        )
        self._snapshot.warnings.update(
            f"the node label {quoted(key)} is not reported, since it would make too many groups or "
            f"more than {limits.ITEMS} labels; if pods select it, pass it to --node-label"
            for key in labels.left_out
        )

    def _add_pod(self, pod: Pod) -> None:
        workload, controller = self._workload_of(pod), pod.metadata.controller
        is_here = bool(workload) and self._is_here(pod)
        if pod.ended:
            self._listings.add(workload, Part.ENDED_POD, self._outcome_of(pod), is_here=is_here)
            return
        if controller and controller.uid in self._jobs:
            self._pods_of_job[controller.uid] += 1
        requests, state, node = pod_requests(pod), self._pod_state(pod), _node_of(pod)
        self._listings.add(
            workload, Part.LIVE_POD, state, is_here=is_here, requests=requests, node=node
        )
        if node:
            self._accounts.charge(node, requests, is_workload=bool(workload))
        elif is_here or (not workload and _awaits_a_node(pod)):
            is_held_back = bool(pod.spec.scheduling_gates) or pod.is_unschedulable
            needs = PodNeeds.of(pod.spec, requests)
            self._pending[PendingPod(needs, bool(workload), is_held_back)] += 1

    def _outcome_of(self, pod: Pod) -> State:
        if pod.metadata.deletion_timestamp:
            return State.IDLE  # It was stopped before its end.
        if controller := pod.metadata.controller:
            # A Job says itself whether the work is over. Another controller may start a new pod.
            return State.FINISHED if controller.uid in self._finished_jobs else State.IDLE
        return State.FAILED if pod.status.phase == "Failed" else State.FINISHED

    def _workload_of(self, pod: Pod) -> str | None:
        if OWNER_LABEL in pod.metadata.labels:
            return None  # It is another target's placeholder.
        of_namespace = self._namespaces.get(pod.metadata.namespace)
        if self._scope.hosted_control_planes:
            return of_namespace
        controller = pod.metadata.controller
        job = self._jobs.get(controller.uid) if controller else None
        return self._annotated_id(pod.metadata) or (job[0] if job else of_namespace)

    def _is_here(self, pod: Pod) -> bool:
        """Whether it is on one of the target's nodes, or could go to one."""
        if self._nodes.is_whole_cluster:
            return True
        if node := _node_of(pod):
            return node in self._nodes.selected
        return self._nodes.could_take(PodNeeds.of(pod.spec, pod_requests(pod)))

    def _pod_state(self, pod: Pod) -> State:
        if self._scope.hosted_control_planes:
            return State.IDLE
        ready = has_condition(pod.status.conditions, "Ready")
        return State.READY if ready and not pod.metadata.deletion_timestamp else State.NOT_READY

    def _annotated_id(self, metadata: Metadata) -> str:
        return metadata.annotations.get(self._scope.annotation, "").strip()


def _node_of(pod: Pod) -> str:
    """Its node, or the one that the cluster's scheduler keeps for it while it evicts others."""
    return pod.spec.node_name or pod.status.nominated_node_name


def _awaits_a_node(pod: Pod) -> bool:
    return not pod.spec.scheduling_gates and not pod.metadata.deletion_timestamp


def _job_state(job: Job, workload: str, live_pods: int) -> State:
    if job.ended:
        outcome = State.FAILED if job.failed else State.FINISHED
        return State.IDLE if _may_run_again(job, workload) else outcome
    # Pods that it has yet to create are in no total.
    return State.NOT_READY if live_pods < job.pods_wanted else State.IDLE


def _may_run_again(job: Job, workload: str) -> bool:
    controller, is_deleted = job.metadata.controller, bool(job.metadata.deletion_timestamp)
    # No later Job can have an ID that ends with this Job's UID, as the dispatcher's IDs do.
    if controller is None or workload.endswith(f"/{job.metadata.uid}"):
        # Deleting a Job, as an eviction does, stops its pods, and that can make it fail.
        return is_deleted and job.failed
    # After a failure, a JobSet deletes all its Jobs, the complete ones too, and makes them again.
    return controller.kind == "CronJob" or job.failed or is_deleted


def _leave_out_system_pods(snapshot: Snapshot, system: Amounts) -> None:
    """Take what system pods request out of both supply and demand, which leaves the same room.

    `learn` divides the demand by the number of workloads, and would charge those pods to each.
    """
    snapshot.capacity = _minus(snapshot.capacity, system)
    snapshot.ceiling = _minus(snapshot.ceiling, system)
    snapshot.requested = _minus(snapshot.requested, system)
    snapshot.usage = _minus(snapshot.usage, system)


def _minus(total: Amounts, part: Amounts) -> Amounts:
    return {name: max(0, amount - part.get(name, 0)) for name, amount in total.items()}
