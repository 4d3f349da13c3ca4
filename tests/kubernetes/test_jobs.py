"""A researcher's Jobs, across clusters and on one, with the shipped roles and policy."""

from tests.kubernetes.job_clusters import GPU, MODEL, condition
from tests.support.kubernetes import requiring, term

BORROWS = {"billet/preemptible": "true"}


def last(fleet):
    """The name and the cluster of `west`, or of the only cluster."""
    return list(fleet.clusters.items())[-1]


def test_a_job_runs_where_the_nodes_are_and_kubectl_waits_for_it(either):
    fleet, hub, (target, cluster) = either, either.hub, last(either)
    # Each has as many GPUs, and only the large nodes can hold a pod of 8.
    next(iter(fleet.clusters.values())).add_nodes(8, 4, "t4")
    cluster.add_nodes(4, 8, "a100")
    fleet.report()
    fleet.dispatch()

    job = fleet.job("train", "sleep infinity", pods=4, gpus=8, completionMode="Indexed")
    hub.kubectl("vision", "create", "-f", "-", stdin=job)
    fleet.until(lambda: hub.job("vision", "train")["status"].get("ready") == 4)
    pods = cluster.pods("vision", "Running")
    assert {pod["spec"]["nodeName"] for pod in pods} == {f"a100-{n}" for n in range(4)}
    assert [pod["spec"]["nodeSelector"] for pod in pods] == [{MODEL: "a100"}] * 4
    assert [name for name, each in fleet.clusters.items() if each.jobs()] == [target]
    fleet.shows("vision", "train", f"Started: it runs on {target}")

    cluster.kubelet.finish("vision")
    hub.kubectl("vision", "wait", "--for=condition=complete", "job/train", "--timeout=90s")
    status = hub.job("vision", "train")["status"]
    assert (status["succeeded"], status["completedIndexes"]) == (4, "0-3")
    [placed] = fleet.events(kind="workload.placed")
    assert (placed["queue"], placed["resources"]) == ("vision", {GPU: "32"})
    released = fleet.event(placed["workload"], "workload.released")
    assert (released["reason"], released.get("failed")) == ("finished", None)
    fleet.until(lambda: "billet/run" not in hub.job("vision", "train")["metadata"]["annotations"])
    assert not any(member.jobs() for member in fleet.members.values())


def test_a_failing_job_fails_on_the_hub_with_its_reason_and_keeps_its_pods(either):
    fleet, hub, (target, cluster) = either, either.hub, last(either)
    cluster.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()

    workload = fleet.submit("vision", "broken", "false", backoffLimit=0)
    hub.kubectl("vision", "wait", "--for=condition=failed", "job/broken", "--timeout=90s")
    assert condition(hub.job("vision", "broken"), "Failed")["reason"] == "BackoffLimitExceeded"
    released = fleet.event(workload, "workload.released")
    assert (released["reason"], released["failed"]) == ("finished", True)
    fleet.shows("vision", "broken", f"it failed on {target}: BackoffLimitExceeded")
    assert len(cluster.pods("vision", "Failed")) == 1

    hub.kubectl("vision", "delete", "job/broken")
    fleet.until(lambda: not cluster.jobs() and not cluster.pods("vision"))


def test_a_borrowers_job_is_reclaimed_and_says_why_it_waits_and_runs_again(either):
    fleet, hub, (_, cluster) = either, either.hub, last(either)
    cluster.add_nodes(2, 8, "a100")
    fleet.quotas(vision=16, speech=0)
    fleet.report()
    fleet.dispatch()
    big = {"command": "sleep infinity", "pods": 2, "gpus": 8}
    borrower = fleet.submit("speech", "spot", **big, labels=BORROWS, stops_in=3600, backoffLimit=0)
    fleet.event(borrower, "workload.running")

    owner = fleet.submit("vision", "train", **big)
    assert fleet.event(borrower, "workload.evicting")["reason"] == "reclaim"
    fleet.shows("vision", "train", "room is being made")
    fleet.shows("speech", "spot", "Stopping: it waits for its pods")
    fleet.until(lambda: all("deletionTimestamp" in p["metadata"] for p in cluster.pods("speech")))
    reports = len(fleet.events(kind="capacity.updated"))
    fleet.until(lambda: len(fleet.events(kind="capacity.updated")) > reports + 3)
    assert fleet.events(borrower)[-1]["phase"] == "evicting"

    cluster.kubelet.let_stop("speech")
    fleet.event(owner, "workload.running")
    fleet.shows("speech", "spot", "Waiting: insufficient_capacity")
    described = hub.kubectl("speech", "describe", "job/spot")
    assert "Evicted" in described
    assert "reclaim: another queue takes back room" in described
    assert f"insufficient_capacity: needs 16 {GPU}" in described
    assert "Suspended" in hub.kubectl("speech", "get", "job/spot")

    cluster.kubelet.finish("vision")
    fleet.until(lambda: len(cluster.pods("speech", "Running")) == 2)
    cluster.kubelet.finish("speech")
    hub.kubectl("speech", "wait", "--for=condition=complete", "job/spot", "--timeout=90s")
    assert "failed" not in fleet.event(borrower, "workload.released")


def test_suspending_releasing_or_deleting_a_job_stops_it(either):
    fleet, hub, (_, cluster) = either, either.hub, last(either)
    cluster.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()
    suspend = ("patch", "job/train", "--type=merge", '--patch={"spec": {"suspend": true}}')
    resume = (*suspend[:-1], suspend[-1].replace("true", "false"))
    resume = resume if fleet.members else ("annotate", "job/train", "billet/hold-")

    def runs(times):
        fleet.until(lambda: len(fleet.events(workload, "workload.running")) == times)

    def is_stopped(times):
        fleet.until(lambda: len(fleet.events(workload, "workload.released")) == times)
        fleet.until(lambda: not cluster.pods("vision", "Running"))

    workload = fleet.submit("vision", "train", "sleep infinity")
    runs(1)
    hub.kubectl("vision", *suspend)
    is_stopped(1)
    fleet.shows("vision", "train", "Held")
    hub.kubectl("vision", *resume)
    runs(2)

    fleet.billet("release", workload)
    is_stopped(2)
    fleet.shows("vision", "train", "Released")
    assert hub.job("vision", "train")["spec"]["suspend"]
    hub.kubectl("vision", *resume)
    runs(3)

    # It is saved with all its marks, and made again at once under the same name.
    saved = hub.job("vision", "train")
    again = fleet.job("train")
    again["metadata"]["annotations"] = saved["metadata"]["annotations"]
    hub.kubectl("vision", "delete", "job/train")
    successor = hub.submit("vision", again)
    is_stopped(3)
    assert fleet.event(successor, "workload.released")["reason"] == "finished"


def test_a_job_that_cannot_ask_says_why_and_runs_once_it_is_mended(either):
    fleet, hub, (_, cluster) = either, either.hub, last(either)
    cluster.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()

    labels = {"billet/priority": "high", "billet/preemtible": "true"}
    unchecked = requiring(term("zone", "NotIn", "a"))
    workload = fleet.submit("vision", "train", labels=labels, pod=unchecked)
    fleet.shows("vision", "train", "Invalid: billet/priority: 'high' is no whole number")
    hub.kubectl("vision", "label", "--overwrite", "job/train", "billet/priority=7")
    fleet.event(workload, "workload.released")
    assert fleet.billet("show", workload)["priority"] == 7
    said = " ".join(hub.events("vision", "NotChecked"))
    assert "the node affinity zone NotIn" in said
    assert "billet/preemtible" in said


def test_a_job_that_grows_while_it_waits_is_placed_at_its_new_size(either):
    fleet, hub, (_, cluster) = either, either.hub, last(either)
    cluster.add_nodes(1, 8, "a100")
    fleet.quotas(vision=0)
    fleet.report()
    fleet.dispatch()
    workload = fleet.submit("vision", "train", "sleep infinity", completions=5)
    fleet.shows("vision", "train", "Waiting: quota: needs 1")
    hub.kubectl("vision", "patch", "job/train", "--type=merge", '-p={"spec": {"parallelism": 3}}')
    fleet.shows("vision", "train", "Waiting: quota: needs 3")
    fleet.quotas(vision=3)
    assert fleet.event(workload, "workload.placed")["resources"] == {GPU: "3"}


def test_a_job_on_one_cluster_may_get_another_model_for_its_next_run(in_place):
    fleet, hub = in_place, in_place.hub
    hub.add_nodes(1, 8, "a100")
    fleet.quotas(vision=8, speech=0)
    fleet.report()
    fleet.dispatch()
    borrower = fleet.submit("speech", "spot", "sleep infinity", gpus=8, labels=BORROWS)
    fleet.event(borrower, "workload.running")
    fleet.event(fleet.submit("vision", "train", "sleep infinity", gpus=8), "workload.running")

    hub.add_nodes(1, 8, "h100")
    [pod] = fleet.until(lambda: hub.pods("speech", "Running"))
    assert pod["spec"]["nodeSelector"] == {MODEL: "h100"}


def test_a_members_refusal_shows_on_the_job_which_runs_once_it_is_put_right(across):
    fleet, hub, west = across, across.hub, across.members["west"]
    west.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "late"}}
    hub.apply(namespace)
    workload = fleet.submit("late", "train")
    fleet.shows("late", "train", "the namespace late has no queue")

    def is_refused_with(words):
        fleet.until(lambda: any(words in said for said in hub.events("late", "Refused")))

    hub.add_team("late")
    is_refused_with('west did not take it: namespaces "late" not found')
    assert "not found" in str(fleet.billet("show", workload)["timeline"])
    west.apply(namespace)
    is_refused_with("no label billet/queue here")
    west.add_team("late")
    assert fleet.event(workload, "workload.released")["reason"] == "finished"


def test_a_finished_copy_stays_for_as_long_as_it_is_to_be_kept(across):
    fleet, hub, west = across, across.hub, across.members["west"]
    west.add_nodes(1, 8, "a100")
    fleet.report()
    dispatcher = fleet.dispatch("--keep-complete=1h")
    fleet.event(fleet.submit("vision", "train"), "workload.released")
    # The second Job passes through the dispatcher after the first one's release.
    fleet.event(fleet.submit("vision", "later"), "workload.released")
    assert west.job("vision", "train")

    dispatcher.terminate()
    assert dispatcher.wait() == 0
    fleet.dispatch("--keep-complete=4s")
    fleet.until(lambda: not west.jobs())
    assert condition(hub.job("vision", "later"), "Complete")


def test_a_job_that_has_no_place_in_time_fails(either):
    fleet, hub = either, either.hub
    fleet.report()
    fleet.dispatch()
    fleet.submit("vision", "hasty", labels={"billet/wait-timeout": "0s"})
    hub.kubectl("vision", "wait", "--for=condition=failed", "job/hasty", "--timeout=90s")
    failure = condition(hub.job("vision", "hasty"), "Failed")
    assert failure["reason"] == "WaitTimeout"
    assert "no_eligible_target" in failure["message"]


def test_pods_that_are_left_without_their_job_are_deleted(either):
    fleet, (_, cluster) = either, last(either)
    cluster.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()
    fleet.event(fleet.submit("vision", "train", "sleep infinity"), "workload.running")
    [pod] = cluster.pods("vision")
    cluster.kubectl("vision", "delete", "job/train", "--cascade=orphan")
    fleet.until(lambda: pod["metadata"]["uid"] not in str(cluster.pods("vision")))


def test_a_job_that_shrinks_on_the_hub_while_it_runs_still_ends_there(across):
    fleet, hub, west = across, across.hub, across.members["west"]
    west.add_nodes(1, 8, "a100")
    fleet.report()
    fleet.dispatch()
    workload = fleet.submit("vision", "train", "sleep infinity", pods=4, completionMode="Indexed")
    fleet.event(workload, "workload.running")
    smaller = '--patch={"spec": {"parallelism": 2, "completions": 2}}'
    hub.kubectl("vision", "patch", "job/train", "--type=merge", smaller)
    west.kubelet.finish("vision")
    hub.kubectl("vision", "wait", "--for=condition=complete", "job/train", "--timeout=90s")


def test_a_job_that_is_never_ready_is_evicted_unless_pods_of_it_have_succeeded(across):
    fleet, hub, west = across, across.hub, across.members["west"]
    fleet.configure(ready_timeout="8s")
    west.add_nodes(2, 8, "a100")
    fleet.report()
    fleet.dispatch()
    # No two of a Job's pods may share a zone, so one of them is always pending.
    west.call("PATCH", "/api/v1/nodes/a100-0", {"metadata": {"labels": {"zone": "a"}}})
    west.call("PATCH", "/api/v1/nodes/a100-1", {"metadata": {"labels": {"zone": "a"}}})
    apart = [{"topologyKey": "zone", "labelSelector": {}}]
    pod = {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}
    }
    sweep = fleet.submit("vision", "sweep", "sleep 1", pods=3, completions=1000, pod=pod)
    stuck = fleet.submit("speech", "stuck", "sleep infinity", pods=2, pod=pod)

    fleet.until(lambda: len(fleet.events(sweep, "workload.evicting")) > 1)
    fleet.until(lambda: len(fleet.events(stuck, "workload.placed")) > 1)
    assert len(fleet.events(sweep, "workload.placed")) == 1
    assert hub.events("vision", "Evicted") == []
