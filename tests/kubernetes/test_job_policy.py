"""The shipped admission policies and roles, judged by real API servers."""

import pytest

from tests.kubernetes.job_clusters import ACCOUNT, DEPLOY, GPU, MANAGED, a_job
from tests.support.kubernetes import a_container, a_pod, kustomize

DISPATCHER = "system:serviceaccount:billet-dispatcher:billet-dispatcher"


def refusal(cluster, manifest, team="vision"):
    return cluster.kubectl(team, "create", "-f", "-", stdin=manifest, check=False)


def patch(cluster, what, body, *, check):
    return cluster.kubectl("vision", "patch", what, "--type=merge", f"--patch={body}", check=check)


def in_vision(manifest):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": "vision"}}


def test_a_job_or_a_gpu_pod_that_goes_round_billet_is_refused(either):
    for cluster in {either.hub, *either.members.values()}:
        assert "go through Billet" in refusal(cluster, a_job("round"))
        assert "go through Billet" in refusal(cluster, a_job("round", managedBy="x.io/other"))
        posing = ("create", "--field-manager=billet-dispatcher", "-f", "-")
        assert "go through Billet" in cluster.kubectl(
            "vision", *posing, stdin=a_job("j"), check=False
        )
        as_limit = {"name": "main", "image": "none", "resources": {"limits": {GPU: 1}}}
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "x"}
        for pod in (
            a_pod("bare", spec={"containers": [as_limit]}),
            a_pod("early", spec={"initContainers": [a_container("i", **{"nvidia.com/mig-1g": 1})]}),
            a_pod("posing", metadata={"ownerReferences": [owner]}, **{GPU: 1}),
        ):
            assert "Run it as a Job" in refusal(cluster, in_vision(pod))
        cluster.kubectl("vision", "create", "-f", "-", stdin=in_vision(a_pod("shell", cpu="1")))
        # A namespace with no queue is left alone.
        cluster.apply(a_pod("free", **{GPU: 1}))


def test_a_replica_set_gets_no_gpu_pod(either):
    hub, labels = either.hub, {"app": "serve"}
    template = {"metadata": {"labels": labels}, "spec": a_pod("", **{GPU: 1})["spec"]}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    replicas = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "s"}}
    hub.kubectl("vision", "create", "-f", "-", stdin=replicas | {"spec": spec})
    try:
        assert "Run it as a Job" in either.until(lambda: hub.events("vision", "FailedCreate"))[0]
    finally:
        hub.kubectl("vision", "delete", "replicaset/s")


def test_a_researcher_cannot_choose_another_teams_queue(either):
    hub = either.hub
    said = refusal(hub, either.job("greedy", labels={"billet/queue": "speech"}))
    assert "go in the queue vision" in said
    assert "forbidden" in hub.kubectl(
        "vision", "create", "--namespace=speech", "-f", "-", stdin=either.job("j"), check=False
    )

    # Even one who may do anything in the namespace, which includes changing the namespace itself.
    owners = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "owners", "namespace": "vision"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "vision"}],
    }
    hub.apply(owners)
    try:
        may = ("auth", "can-i", "--list")
        either.until(lambda: "*.*" in hub.kubectl("vision", *may))
        hub.kubectl("vision", "label", "namespace/vision", "--overwrite", "colour=red")
        for change in ("billet/queue=speech", "billet/queue-"):
            said = hub.kubectl(
                "vision", "label", "namespace/vision", "--overwrite", change, check=False
            )
            assert "Only an administrator" in said
    finally:
        hub.call("DELETE", hub.path_of(owners))


def test_a_researcher_cannot_get_more_than_was_placed(either):
    fleet, hub, cluster = either, either.hub, next(iter(either.clusters.values()))
    cluster.add_nodes(1, 8, "a100")
    fleet.quotas(vision=1, speech=7)
    fleet.report()
    fleet.dispatch()
    # The label comes after the Job, which the policy lets pass and the dispatcher ignores.
    workload = fleet.submit("vision", "train", "sleep infinity", completions=8)
    fleet.event(workload, "workload.running")
    fleet.submit("vision", "next")
    hub.kubectl("vision", "label", "job/next", "billet/queue=speech", "billet/priority=1")
    fleet.shows("vision", "next", "Waiting: quota")

    said = hub.kubectl("vision", "annotate", "job/train", "billet/run-", check=False)
    assert "Only Billet's dispatcher" in said
    said = patch(cluster, "job/train", '{"spec": {"parallelism": 8}}', check=False)
    assert ("is a copy" if fleet.members else "cannot grow") in said
    [pod] = cluster.pods("vision")
    for label in ("batch.kubernetes.io/controller-uid-", "billet/hub-"):
        said = cluster.kubectl(
            "vision", "label", "pod", pod["metadata"]["name"], label, check=False
        )
        assert "cannot be taken out of its Job" in said
    if not fleet.members:
        again = fleet.job("train", "sleep infinity", completions=8)
        assert "would stop it" in hub.kubectl(
            "vision", "apply", "-f", "-", stdin=again, check=False
        )
        said = patch(hub, "job/next", '{"spec": {"suspend": false}}', check=False)
        assert "Billet resumes this Job" in said
    assert {event["queue"] for event in fleet.events() if "queue" in event} == {"vision"}


def test_a_job_from_before_its_namespace_had_a_queue_cannot_grow(either):
    hub = either.hub
    hub.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "old"}})
    hub.submit("old", a_job("early", "sleep infinity", completions=12))
    hub.add_team("old")
    grow = {"json": {"spec": {"parallelism": 12}}}
    grow["headers"] = {"Content-Type": "application/merge-patch+json"}
    path = "/apis/batch/v1/namespaces/old/jobs/early?dryRun=All"
    either.until(lambda: "grow" in hub.http.patch(path, **grow).json().get("message", ""))


def test_the_dispatcher_can_delete_no_pod_but_those_of_its_jobs(across):
    east = across.members["east"]
    east.apply(a_pod("other"))
    path = "/api/v1/namespaces/default/pods/other"
    answer = east.http.delete(path, headers={"Impersonate-User": DISPATCHER})
    assert "only the pods of its own Jobs" in answer.json()["message"]


def test_one_cluster_refuses_a_job_for_a_hub(in_place):
    assert "no `spec.managedBy`" in refusal(in_place.hub, a_job("j", suspend=True, **MANAGED))


@pytest.mark.parametrize("resource", ["secrets", "configmaps", "pods/exec", "pods/log", "nodes"])
def test_the_dispatcher_can_read_nothing_else(three_clusters, resource):
    resource, _, subresource = resource.partition("/")
    for cluster in three_clusters:
        assert not cluster.allows(*ACCOUNT, verb="get", resource=resource, subresource=subresource)


def test_the_dispatcher_creates_jobs_only_in_the_members_namespaces_with_a_queue(three_clusters):
    def status(cluster, namespace):
        path = f"/apis/batch/v1/namespaces/{namespace}/jobs?dryRun=All"
        path += "&fieldManager=billet-dispatcher"
        headers = {"Impersonate-User": DISPATCHER}
        return cluster.http.post(path, json=a_job("j"), headers=headers).status_code

    hub, east, _ = three_clusters
    assert [status(east, "vision"), status(east, "kube-system")] == [201, 403]
    assert status(hub, "vision") == 403


def test_the_deployments_pods_are_admitted_as_restricted(three_clusters):
    hub = three_clusters[0]
    applied = hub.apply(*kustomize(DEPLOY / "deployment"))
    [template] = [each["spec"]["template"] for each in applied if each["kind"] == "Deployment"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": template["spec"]}
    hub.call("POST", "/api/v1/namespaces/billet-dispatcher/pods?dryRun=All", pod)
    assert template["spec"]["containers"][0]["args"][1] == "--member=east=east"
