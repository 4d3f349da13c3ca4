"""The commands that look after what already runs: resize, move, rebalance and failover."""

import asyncio
import json

import pytest

import billet
from billet_services.cli.send import failover
from tests.client.pools import a_report
from tests.client.test_provisioner import providing

FLEET = """
type: pool.configured
adopt_listed: true
---
type: capacity.reported
target: a
capacity: {cpu: 10}
requested: {cpu: 6}
usage: {cpu: 6}
shared: {storage/ceph: {capacity: 1Ti, requested: 256Gi, usage: 128Gi}}
ready: [db-1, db-2, web]
not_ready: [off]
details:
  db-1: &db
    resources: {cpu: 2}
    usage: {cpu: 2}
    request: {group: db, max_per_domain: 1, movable: yes}
  db-2: *db
  web: {resources: {cpu: 2}, usage: {cpu: 2}, request: {movable: yes}}
  off: {resources: {cpu: 2}}
---
type: capacity.reported
target: b
capacity: {cpu: 6}
"""
IN_MAINTENANCE = FLEET.replace("target: a\n", "target: a\nhealthy: false\n")


@pytest.fixture
def fleet(run):
    run("apply", "-f", "-", input=FLEET)


def words(result):
    return " ".join(result.output.split())


def decline(_event):
    raise billet.Declined("it is locked")


def test_a_resize_begins_or_waits_and_every_command_tells_of_it(run, fleet):
    resize = "{type: workload.resize_requested, workload: web, resources: {cpu: 4}}"
    assert "web on a resizing a resizing to cpu=4" in words(run("plan", "-f", "-", input=resize))
    assert run("resize", "web", "-r", "cpu=4").stdout == "web is being resized to cpu=4 on a\n"
    waits = json.loads(run("resize", "off", "-r", "cpu=3", "--json", code=4).stdout)
    assert (waits["type"], waits["reason"]) == ("workload.resize_waiting", "insufficient_capacity")

    assert "resize to cpu=3 waits (insufficient_capacity)" in run("workloads").output
    assert "resize cpu=4 under way since" in words(run("show", "web"))
    assert waits["message"] in run("explain", "off").output
    assert "off is waiting to be resized to cpu=3" in run("events").output
    late = run("resize", "off", "-r", "cpu=3", "--wait", "--timeout", "1s", code=4)
    assert "resize to cpu=3 waits" in late.stdout
    assert run("resize", "off", "-r", "cpu=2").stdout == "off has the size cpu=2 on a\n"
    assert "waits" not in run("workloads").output
    assert "give a new amount" in run("resize", "web", code=2).output
    run("place", "disk", "-r", "storage/ceph=8Gi", "--running-on", "a")
    assert "write 4Mi or 4Gi" in run("resize", "disk", "-r", "storage/ceph=4", code=2).output
    assert "(unknown_workload)" in run("resize", "nobody", "-r", "cpu=1", code=1).output


async def test_waiting_ends_with_the_outcome_or_the_provisioners_words(run, fleet, client):
    async def in_thread(*arguments, code=0):
        return await asyncio.to_thread(run, *arguments, "--wait", code=code)

    def migrate(event):
        return decline(event) if event.workload == "off" else None

    async def resize(event):
        if event.workload == "off":
            decline(event)
        details = {"web": billet.WorkloadDetails(resources=event.resources)}
        await client.report("b", a_report(6, ready=["web"], details=details))

    async with providing(client, create=decline, migrate=migrate, resize=resize):
        assert json.loads((await in_thread("move", "web", "--json")).stdout)["target"] == "b"
        assert "with cpu=3" in (await in_thread("resize", "web", "-r", "cpu=3")).stdout
        for refused in (("move", "off"), ("resize", "off", "-r", "cpu=1")):
            assert "it is locked" in (await in_thread(*refused, code=1)).stderr
        assert "1 of 1 workload arrived" in (await in_thread("rebalance", "--apply")).stdout


def test_rebalance_previews_and_only_then_moves(run, fleet):
    preview = words(run("rebalance", "--by", "requested"))
    assert "a b cpu=2 repair" in preview
    assert "Nothing was changed" in preview
    before = words(run("targets"))
    assert "Broken constraints CONSTRAINT WORKLOADS WHAT max_per_domain" in before
    assert "Moves under way" not in before

    run("pause")
    assert "(not_movable)" in run("rebalance", "--apply", code=1).stderr
    run("resume")
    applied = json.loads(run("rebalance", "--by", "requested", "--apply", "--json").stdout)
    planned = [(move["workload"], move["to"]) for move in applied["moves"]]
    assert [(one["workload"], one["to"]) for one in applied["answers"]] == planned != []
    after = words(run("targets"))
    assert ("Moves under way" in after, "Broken constraints" in after) == (True, False)
    assert "No moves" in run("rebalance", "--by", "requested").output
    assert "add --apply" in run("rebalance", "--wait", code=2).output


def test_targets_has_real_use_shared_resources_losses_and_on_request_ids(run, fleet):
    run("apply", "-f", "-", input="{type: pool.configured, survive_loss_of: name}")
    shown = words(run("targets"))
    assert " 2 10 6 60% b ready" in shown
    assert "256Gi 0 768Gi 1Ti 128Gi 12%" in shown
    assert "loss of one target in 1 of 2 cases. IF LOST WORKLOADS WITH NO PLACE a 1" in shown
    [a] = json.loads(run("targets", "a", "--json", "--ids").stdout)["targets"]
    assert (a["ready"], a["not_ready"]) == (["db-1", "db-2", "web"], ["off"])
    assert "needs --json" in run("targets", "--ids", code=2).output


def test_fill_can_take_a_target_as_lost_and_a_bundle_stays_together(run, fleet):
    assert "Room for 2 more of cpu=1 without b" in words(
        run("plan", "--fill", "-r", "cpu=1", "--without", "b")
    )
    run("place", "app", "-r", "cpu=1", "--bundle", "shop", "-l", "name=a")
    assert "placed on a" in run("place", "cache", "-r", "cpu=1", "--bundle", "shop").output


def test_only_a_confirmed_failover_takes_workloads_off_a_stale_target(run, fleet, monkeypatch):
    assert "add --yes" in run("failover", "a", input="y\n", code=2).output
    monkeypatch.setattr(failover, "is_at_a_terminal", lambda: True)
    assert "(unknown_target)" in run("failover", "nowhere", code=1).output
    assert "a seems to be UP" in run("failover", "a", input="\n", code=1).output
    run("apply", "-f", "-", input=IN_MAINTENANCE)
    assert "UP, though it is unhealthy" in run("failover", "a", input="\n", code=1).output

    run("report", "a", "-f", "-", input="current: false")
    assert "`billet failover a`" in run("drain", "a", "--wait", code=4).stderr
    done = words(run("failover", "a", input="y\n"))
    assert "4 workloads there" in done
    assert "they will run twice" in done
    assert done.endswith("4 workloads: 3 placed, 1 waiting")
    # The copy on `a` may be the only one, so nobody is told to delete it.
    assert "it may be the only copy" in words(run("show", "web"))


def test_a_target_that_comes_back_during_the_question_keeps_its_workloads(run, fleet, monkeypatch):
    run("report", "a", "-f", "-", input="{current: false, healthy: false}")
    monkeypatch.setattr(failover, "is_at_a_terminal", lambda: True)
    monkeypatch.setattr(
        failover.click, "confirm", lambda *_, **__: run("apply", "-f", "-", input=IN_MAINTENANCE)
    )
    assert "has just reported again" in run("failover", "a", code=1).output
    assert "4 workloads: " in run("workloads", "--target", "a").output
