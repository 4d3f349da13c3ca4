"""The dispatcher under kills and outages. A Job must never run in two places."""

import asyncio
import random
import signal
from contextlib import ExitStack, aclosing

from billet_services.agents.kubernetes.api import Api
from billet_services.agents.kubernetes.kubeconfig import find_cluster
from billet_services.agents.kubernetes.mirror import Mirror
from billet_services.agents.kubernetes.objects import Namespace
from tests.kubernetes.job_clusters import GPU, TEAMS, a_job, condition, merged_kubeconfig
from tests.support.kubelet import Watch

BORROWS = {"billet/preemptible": "true"}


def watch_for_twins(stack, east, west):
    """Returns the Jobs seen with a copy or a pod in both members, and those seen in each.

    When a copy appears, it reads the other member and then this one again. If the same copy is
    still there, then it was there during the read, however late the watch is.
    """
    twins, seen = [], {east: set(), west: set()}

    def checker(here, there):
        def on_copy(change, copy):
            metadata = copy["metadata"]
            uid, namespace = metadata["labels"]["billet/job-uid"], metadata["namespace"]
            if change != "ADDED":
                return
            seen[here].add(uid)
            of_job = f"?labelSelector=billet/job-uid={uid}"
            jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs{of_job}"
            pods = there.call("GET", f"/api/v1/namespaces/{namespace}/pods{of_job}")["items"]
            live = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
            if live or there.call("GET", jobs)["items"]:
                mine = here.call("GET", jobs)["items"]
                twins.extend(
                    metadata["name"] for c in mine if c["metadata"]["uid"] == metadata["uid"]
                )

        return on_copy

    for here, there in ((east, west), (west, east)):
        stack.enter_context(Watch(here, "/apis/batch/v1/jobs", checker(here, there)))
    return twins, seen


def test_the_watch_for_twins_finds_a_job_in_two_members(across):
    east, west = across.members.values()
    twin = across.job("twin", labels={"billet/job-uid": "1"})
    with ExitStack() as stack:
        twins, _ = watch_for_twins(stack, east, west)
        east.submit("vision", twin)
        west.submit("vision", twin)
        across.until(lambda: twins)


def test_200_jobs_complete_while_the_dispatcher_is_killed_ten_times(across):
    fleet, hub, (east, west) = across, across.hub, across.members.values()
    dice = random.Random(1)
    east.add_nodes(4, 8, "a100")
    west.add_nodes(4, 8, "a100")
    fleet.quotas(**dict.fromkeys(TEAMS, 12))
    fleet.report()
    twins, seen = watch_for_twins(fleet, east, west)
    running = {name: fleet.dispatch(name=name) for name in ("first", "second")}
    takeovers = dict.fromkeys(running, 0)

    def active():
        counts = {name: fleet.log(name).count("dispatching Jobs") for name in running}
        return next((name for name in running if counts[name] > takeovers[name]), None)

    def placements():
        return len(fleet.events(kind="workload.placed"))

    workloads = []
    for kill in range(10):
        name = fleet.until(active)
        # Drains move running Jobs from one member to the other, where a twin would come from.
        drained, before = dice.choice(("east", "west")), placements()
        for number in range(20 * kill, 20 * kill + 20):
            command, pods = f"sleep {dice.uniform(0, 5):.1f}", dice.choice((1, 1, 2))
            job = {"command": command, "pods": pods, "labels": BORROWS, "stops_in": dice.random()}
            workloads.append(fleet.submit(TEAMS[number % 5], f"job-{number}", **job))
        fleet.send("config", type="target.cordoned", name=drained, drain=True)
        enough = before + dice.randint(1, 10)
        fleet.until(lambda enough=enough: placements() >= enough)
        running[name].kill()
        running[name].wait()
        takeovers[name] = fleet.log(name).count("dispatching Jobs")
        running[name] = fleet.dispatch(name=name)
        fleet.send("config", type="target.cordoned", name=drained, cordoned=False)

    for workload in workloads:
        released = fleet.event(workload, "workload.released")
        assert (released["reason"], released.get("failed")) == ("finished", None)
    fleet.until(lambda: not any(each.jobs() for each in (east, west)))
    assert [bool(condition(job, "Complete")) for job in hub.jobs()] == [True] * 200
    assert twins == []
    assert len(seen[east] & seen[west]) >= 5, "too few Jobs moved for this to show anything"
    assert fleet.billet("workloads")["total"] == 0
    fleet.until(lambda: fleet.events("east", "capacity.updated")[-1]["available"][GPU] == "32")
    fleet.until(lambda: fleet.events("west", "capacity.updated")[-1]["available"][GPU] == "32")


def running_on_east(fleet):
    fleet.members["east"].add_nodes(1, 8, "a100")
    fleet.report()
    dispatcher = fleet.dispatch()
    workload = fleet.submit("vision", "train", "sleep infinity")
    fleet.event(workload, "workload.running")
    return workload, dispatcher


def test_a_job_on_a_member_that_is_away_starts_nowhere_else(across):
    fleet, hub, (east, west) = across, across.hub, across.members.values()
    workload, _ = running_on_east(fleet)
    doomed = fleet.submit("speech", "doomed", "sleep infinity")
    assert fleet.event(doomed, "workload.running")["target"] == "east"
    west.add_nodes(1, 8, "a100")

    east.stop("kube-apiserver")
    try:
        fleet.shows("vision", "train", "MemberUnreachable")
        hub.kubectl("speech", "delete", "job/doomed")
        fleet.send("config", type="target.failed", name="east")
        fleet.until(lambda: fleet.events(workload, "workload.placed")[-1]["target"] == "west")
        # Other Jobs go on meanwhile.
        assert fleet.event(fleet.submit("maps", "other"), "workload.placed")["target"] == "west"
        hub.kubectl("maps", "wait", "--for=condition=complete", "job/other", "--timeout=90s")
        assert not west.jobs("vision")
    finally:
        east.start_api()

    # It had run on all the while, and Billet is told so.
    fleet.until(lambda: fleet.events(workload)[-1]["target"] == "east")
    fleet.event(doomed, "workload.released")
    fleet.until(lambda: not east.jobs("speech"))
    east.kubelet.finish("vision")
    hub.kubectl("vision", "wait", "--for=condition=complete", "job/train", "--timeout=90s")
    assert not west.pods("vision")


def test_a_job_starts_elsewhere_only_once_its_member_is_declared_lost(across):
    fleet, (east, west) = across, across.members.values()
    workload, dispatcher = running_on_east(fleet)
    west.add_nodes(1, 8, "a100")
    dispatcher.kill()
    dispatcher = fleet.dispatch(members=["west"])
    fleet.shows("vision", "train", "the dispatcher has no such --member any more")
    assert not west.jobs()

    dispatcher.kill()
    dispatcher = fleet.dispatch("--lost-member=east", members=["west"])
    fleet.until(lambda: west.pods("vision", "Running"))
    # If it comes back after all, what it still runs is removed.
    dispatcher.kill()
    fleet.dispatch()
    fleet.until(lambda: not east.jobs())
    west.kubelet.finish("vision")
    assert fleet.event(workload, "workload.released")["reason"] == "finished"


def test_what_happens_while_the_hub_is_away_is_shown_once_it_is_back(across):
    fleet, hub, east = across, across.hub, across.members["east"]
    workload, _ = running_on_east(fleet)
    hub.stop("kube-apiserver")
    try:
        east.kubelet.finish("vision")
        fleet.event(workload, "workload.released")
    finally:
        hub.start_api()
    hub.kubectl("vision", "wait", "--for=condition=complete", "job/train", "--timeout=90s")
    fleet.event(fleet.submit("vision", "next"), "workload.released")


def test_a_copy_that_someone_deletes_is_made_again_and_a_late_one_never_runs(across):
    fleet, (east, west) = across, across.members.values()
    workload, _ = running_on_east(fleet)
    copy = east.job("vision", "train")

    # It is what a call from an earlier dispatcher would leave, if it came through only now.
    late = a_job("train", labels=copy["metadata"]["labels"], suspend=True)
    late["metadata"]["annotations"] = {"billet/id": workload}
    west.call("POST", "/apis/batch/v1/namespaces/vision/jobs?fieldManager=billet-dispatcher", late)
    fleet.until(lambda: not west.jobs())
    assert not west.pods("vision")
    assert len(fleet.events(workload, "workload.placed")) == 1

    east.kubectl("vision", "delete", "job/train")
    fleet.until(lambda: len(fleet.events(workload, "workload.running")) == 2)


def test_a_frozen_dispatcher_is_replaced_and_does_no_harm_when_it_wakes(across):
    fleet, east = across, across.members["east"]
    workload, frozen = running_on_east(fleet)
    fleet.dispatch(name="second")
    fleet.until(lambda: "standing by" in fleet.log("second"))
    frozen.send_signal(signal.SIGSTOP)
    later = fleet.submit("speech", "later", "sleep infinity")
    fleet.event(later, "workload.running")

    frozen.send_signal(signal.SIGCONT)
    fleet.until(lambda: "standing by" in fleet.log("dispatcher"))
    for team, each in (("vision", workload), ("speech", later)):
        east.kubelet.finish(team)
        assert fleet.event(each, "workload.released")["reason"] == "finished"
        assert len(fleet.events(each, "workload.placed")) == 1


def test_a_dispatcher_on_the_wrong_hub_releases_nothing(across, tmp_path):
    fleet, (east, west) = across, across.members.values()
    workload, dispatcher = running_on_east(fleet)
    dispatcher.kill()
    fleet.kubeconfig = merged_kubeconfig(
        tmp_path / "wrong", hub=west.kubeconfig, east=east.dispatcher, west=west.dispatcher
    )
    fleet.dispatch(name="wrong")
    fleet.until(lambda: "is not of this hub" in fleet.log("wrong"))
    assert fleet.events(workload)[-1]["phase"] == "running"
    assert east.pods("vision", "Running")


def test_a_watch_that_gets_410_lists_again(one_cluster, caplog):
    cluster, path = one_cluster, "/api/v1/namespaces"

    async def follow():
        api = Api(find_cluster(str(cluster.kubeconfig), None), timeout_s=20)
        async with aclosing(api):
            mirror = Mirror(
                api, path, Namespace, key_of=lambda it: it.metadata.name, on_change=changes.append
            )
            await mirror.read_all()
            version = cluster.call("GET", path)["metadata"]["resourceVersion"]
            # A server that has restarted no longer has the changes from before.
            cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "missed"}})
            cluster.stop("kube-apiserver")
            cluster.start_api()
            assert (
                cluster.call("GET", f"{path}?watch=1&resourceVersion={version}")["object"]["code"]
                == 410
            )

            listed = asyncio.Event()
            watching = asyncio.create_task(mirror.run("the namespaces", listed.set))
            await asyncio.wait_for(listed.wait(), 60)
            watching.cancel()
            return mirror

    changes = []
    assert asyncio.run(follow()).of("missed")
    assert changes == []
    assert "cannot watch" not in caplog.text
