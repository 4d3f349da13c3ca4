"""Collects a snapshot of a Kubernetes cluster."""

import contextlib
from collections.abc import Mapping

from billet_services.agents.kubernetes.accounting import Scope, SnapshotBuilder
from billet_services.agents.kubernetes.api import Api, NotFound
from billet_services.agents.kubernetes.node_groups import Seen
from billet_services.agents.kubernetes.objects import (
    HostedControlPlane,
    Job,
    Namespace,
    Node,
    NodeMetrics,
    Pod,
)
from billet_services.agents.snapshot import CollectionFailed, Snapshot

_METRICS = "metrics.k8s.io/v1beta1"
_HYPERSHIFT = "hypershift.openshift.io/v1beta1"


class Collector:
    """Remembers what each node group's nodes are like, for when the group is scaled to zero."""

    def __init__(self, api: Api, target: str, scope: Scope) -> None:
        self._api = api
        self._scope = scope
        self._seen = Seen()
        self.targets = [target]

    async def collect(self) -> Mapping[str, Snapshot]:
        api, scope = self._api, self._scope
        # The nodes outside the selector show which pending pods are meant for another target.
        nodes = await api.list_all("/api/v1/nodes", Node)
        selected = [node for node in nodes if scope.selector.matches(node.metadata.labels)]
        self._seen = scope.groups.remember(selected, self._seen)
        builder = SnapshotBuilder(scope, nodes, self._seen)
        async for namespaces in api.pages("/api/v1/namespaces", Namespace):
            builder.add_namespaces(namespaces.items or ())
        # Readiness is read before the pods, so that all pods of a ready workload are counted.
        if scope.hosted_control_planes:
            builder.add_control_planes(
                await api.list_if_served(_HYPERSHIFT, "hostedcontrolplanes", HostedControlPlane)
            )
        else:
            with contextlib.suppress(NotFound):  # Without the API there are no Jobs.
                async for jobs in api.pages("/apis/batch/v1/jobs", Job):
                    builder.add_jobs(jobs.items or ())
        if scope.usage and (metrics := await self._metrics()) is not None:
            builder.add_metrics(metrics)
        async for pods in api.pages("/api/v1/pods", Pod):
            builder.add_pods(pods.items or ())
        return {self.targets[0]: builder.snapshot()}

    async def _metrics(self) -> list[NodeMetrics] | None:
        try:
            return await self._api.list_if_served(_METRICS, "nodes", NodeMetrics)
        except CollectionFailed as error:
            raise CollectionFailed(f"{error}; to go by requests alone, pass --no-usage") from error
