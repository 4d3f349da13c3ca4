"""A cluster's objects, added up into one snapshot. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from billet_services.agents.kubernetes import nodes as node_rules
from billet_services.agents.kubernetes.nodes import NodeGroups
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
from billet_services.agents.kubernetes.pod_requests import pod_requests
from billet_services.agents.kubernetes.selector import Selector
from billet_services.agents.snapshot import Amounts, Snapshot, State, add


@dataclass(frozen=True)
class Scope:
    """Which part of a cluster is the target, and how its workloads are identified."""

    selector: Selector = field(default_factory=Selector)
    annotation: str = "billet/workload"
    groups: NodeGroups = field(default_factory=NodeGroups)
    hosted_control_planes: bool = False
    """Each workload is a namespace's HostedControlPlane, which says when it is ready."""
    usage: bool = True
    placeholder_owner: str = ""
    """Marks the placeholders of this target's own probes."""


PRESETS = {
    "aro-hcp": Scope(
        Selector.parse("aro-hcp.azure.com/role=worker"),
        annotation="azure.microsoft.com/hcp-cluster-azure-resource-id",
        hosted_control_planes=True,
    )
}


class SnapshotBuilder:
    """Takes a cluster's objects page by page, so that its pods are never all in memory.

    Give it the namespaces, Jobs and metrics first, because counting a pod depends on them.
    """

    def __init__(self, scope: Scope, nodes: Sequence[Node], sizes: Mapping[str, Amounts]) -> None:
        self._scope = scope
        self._selected = {node.metadata.name for node in nodes}
        self._schedulable = {node.metadata.name for node in nodes if node_rules.takes_work(node)}
        self._unmeasured: set[str] = set()
        self._namespaces: dict[str, str] = {}
        self._jobs: dict[str, tuple[str, Job]] = {}
        self._finished_jobs: set[str] = set()
        self._pods_of_job: Counter[str] = Counter()
        self._snapshot = Snapshot(node_rules.capacity(nodes), scope.groups.ceiling(nodes, sizes))
        if not self._schedulable and not self._snapshot.ceiling:
            self._snapshot.healthy = False
            self._snapshot.warnings.add(
                f"none of the {len(nodes)} nodes that match is ready and schedulable, so the "
                "target is reported as unhealthy; check the nodes and --selector"
            )

    def add_namespaces(self, namespaces: Iterable[Namespace]) -> None:
        for namespace in namespaces:
            if workload := self._annotated_id(namespace.metadata):
                self._namespaces[namespace.metadata.name] = workload
                self._snapshot.count(workload, State.IDLE)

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
            self._snapshot.count(workload, State.READY if available else State.NOT_READY)

    def add_jobs(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if _job_state(job, live_pods=0) is State.FINISHED:
                self._finished_jobs.add(job.metadata.uid)
            if workload := (
                self._annotated_id(job.spec.template.metadata)
                or self._annotated_id(job.metadata)
                or self._namespaces.get(job.metadata.namespace)
            ):
                self._jobs[job.metadata.uid] = (workload, job)

    def add_metrics(self, metrics: Iterable[NodeMetrics]) -> None:
        """Give all nodes' metrics at once. A node that has none counts as using its requests."""
        self._unmeasured = set(self._schedulable)
        for node in metrics:
            if node.metadata.name in self._unmeasured:
                self._unmeasured.remove(node.metadata.name)
                add(self._snapshot.usage, amounts(node.usage))

    def add_pods(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            # Billet already holds a reservation for a placeholder's workload.
            if pod.metadata.labels.get(OWNER_LABEL) != self._scope.placeholder_owner:
                self._add_pod(pod)

    def snapshot(self) -> Snapshot:
        for uid, (workload, job) in self._jobs.items():
            self._snapshot.count(workload, _job_state(job, self._pods_of_job[uid]))
        return self._snapshot

    def _add_pod(self, pod: Pod) -> None:
        controller = pod.metadata.controller
        job = self._jobs.get(controller.uid) if controller else None
        workload = self._namespaces.get(pod.metadata.namespace)
        if not self._scope.hosted_control_planes:
            workload = self._annotated_id(pod.metadata) or (job[0] if job else workload)
        if pod.ended:
            # Its Job says whether the work is over. Any other controller may start a new pod,
            # and a pod that was deleted was stopped before its end.
            over = controller is None or controller.uid in self._finished_jobs
            stopped = pod.metadata.deletion_timestamp is not None
            self._snapshot.count(workload, State.FINISHED if over and not stopped else State.IDLE)
            return
        if job:
            self._pods_of_job[job[1].metadata.uid] += 1
        requests = pod_requests(pod) if self._takes_room(pod, workload) else {}
        self._snapshot.count(workload, self._pod_state(pod), requests)
        if pod.spec.node_name in self._unmeasured:
            add(self._snapshot.usage, {name: requests.get(name, 0) for name in ("cpu", "memory")})

    def _takes_room(self, pod: Pod, workload: str | None) -> bool:
        node = pod.spec.node_name
        if not node:
            return not self._scope.selector.rules_out(pod.spec.node_selector)
        # A workload whose node is drained or dead is about to need room on the others.
        return node in self._schedulable or (bool(workload) and node in self._selected)

    def _pod_state(self, pod: Pod) -> State:
        if self._scope.hosted_control_planes:
            return State.IDLE
        ready = has_condition(pod.status.conditions, "Ready")
        return State.READY if ready and not pod.metadata.deletion_timestamp else State.NOT_READY

    def _annotated_id(self, metadata: Metadata) -> str:
        return metadata.annotations.get(self._scope.annotation, "").strip()


def _job_state(job: Job, live_pods: int) -> State:
    if any(has_condition(job.status.conditions, kind) for kind in ("Complete", "Failed")):
        controller = job.metadata.controller
        runs_again = controller is not None and controller.kind == "CronJob"
        return State.IDLE if runs_again else State.FINISHED
    wanted = job.spec.parallelism
    if job.spec.completions is not None:
        wanted = min(wanted, job.spec.completions - job.status.succeeded)
    # Pods that it has yet to create are in no total.
    return State.NOT_READY if live_pods < wanted else State.IDLE
