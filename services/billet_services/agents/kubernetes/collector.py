"""Collects a snapshot of a Kubernetes cluster."""

from collections.abc import Mapping
from http import HTTPStatus

from billet_services.agents.kubernetes.accounting import Scope, SnapshotBuilder
from billet_services.agents.kubernetes.api import Api, Refused
from billet_services.agents.kubernetes.objects import (
    HostedControlPlane,
    Job,
    Namespace,
    Node,
    NodeMetrics,
    Pod,
)
from billet_services.agents.snapshot import Amounts, CollectionFailed, Snapshot

_METRICS = "metrics.k8s.io/v1beta1"
_HYPERSHIFT = "hypershift.openshift.io/v1beta1"


class Collector:
    """Remembers each node group's size, for when the group is scaled to zero."""

    def __init__(self, api: Api, target: str, scope: Scope) -> None:
        self._api = api
        self._scope = scope
        self._node_sizes: dict[str, Amounts] = {}
        self.targets = [target]

    async def collect(self) -> Mapping[str, Snapshot]:
        nodes = await self._api.list_all("/api/v1/nodes", Node, self._scope.selector.text)
        self._node_sizes |= self._scope.groups.usual_sizes(nodes)
        builder = SnapshotBuilder(self._scope, nodes, self._node_sizes)
        async for namespaces in self._api.list_by_page("/api/v1/namespaces", Namespace):
            builder.add_namespaces(namespaces)
        # Readiness is read before the pods, so that all pods of a ready workload are counted.
        if self._scope.hosted_control_planes:
            builder.add_control_planes(await self._control_planes())
        else:
            await self._count_jobs(builder)
        if self._scope.usage and (metrics := await self._metrics()) is not None:
            builder.add_metrics(metrics)
        async for pods in self._api.list_by_page("/api/v1/pods", Pod):
            builder.add_pods(pods)
        return {self.targets[0]: builder.snapshot()}

    async def _count_jobs(self, builder: SnapshotBuilder) -> None:
        try:
            async for jobs in self._api.list_by_page("/apis/batch/v1/jobs", Job):
                builder.add_jobs(jobs)
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:  # Without the API there are no Jobs.
                raise

    async def _control_planes(self) -> list[HostedControlPlane] | None:
        if not await self._api.serves(_HYPERSHIFT):
            return None
        return await self._api.list_all(
            f"/apis/{_HYPERSHIFT}/hostedcontrolplanes", HostedControlPlane
        )

    async def _metrics(self) -> list[NodeMetrics] | None:
        try:
            if not await self._api.serves(_METRICS):
                return None
            return await self._api.list_all(f"/apis/{_METRICS}/nodes", NodeMetrics)
        except CollectionFailed as error:
            raise CollectionFailed(f"{error}; to go by requests alone, pass --no-usage") from error
