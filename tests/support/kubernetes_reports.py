"""The report that the Kubernetes agent makes of some manifests, with no server."""

from datetime import UTC, datetime

import msgspec

from billet_services.agents.kubernetes import objects
from billet_services.agents.kubernetes.accounting import Scope, SnapshotBuilder
from billet_services.agents.kubernetes.node_groups import Seen
from tests.support.kubernetes import a_node

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
NODE = a_node("n1", cpu="16", memory="64Gi")
SUCCEEDED = {"phase": "Succeeded"}
COMPLETE = {"conditions": [{"type": "Complete", "status": "True"}]}


def as_nodes(manifests):
    return msgspec.convert(manifests, list[objects.Node])


def report_of(
    *pods, nodes=(NODE,), namespaces=(), jobs=(), planes=(), metrics=None, seen=None, **scope
):
    scope, nodes = Scope(**scope), as_nodes(nodes)
    builder = SnapshotBuilder(scope, nodes, scope.groups.remember(nodes, seen or Seen()))
    builder.add_namespaces(msgspec.convert(namespaces, list[objects.Namespace]))
    builder.add_control_planes(msgspec.convert(planes, list[objects.HostedControlPlane]))
    builder.add_jobs(msgspec.convert(jobs, list[objects.Job]))
    if metrics is not None:
        builder.add_metrics(msgspec.convert(metrics, list[objects.NodeMetrics]))
    builder.add_pods(msgspec.convert(pods, list[objects.Pod]))
    return builder.snapshot().report(NOON, {})


def states(report):
    lists = {"ready": report.ready, "not_ready": report.not_ready, "finished": report.finished}
    assert sum(map(len, lists.values())) == len({w for each in lists.values() for w in each})
    return {workload: state for state, each in lists.items() for workload in each}


def a_namespace(name, workload):
    return {"metadata": {"name": name, "annotations": {"billet/workload": workload}}}


def a_job(workload="job", *, status=None, metadata=None, **spec):
    named = {"uid": "j1", "namespace": "default", "annotations": {"billet/workload": workload}}
    return {"metadata": named | (metadata or {}), "spec": spec, "status": status or {}}


def owned_by(kind, uid="j1"):
    return {"ownerReferences": [{"kind": kind, "uid": uid, "controller": True}]}
