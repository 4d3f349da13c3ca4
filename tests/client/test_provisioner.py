import asyncio
import contextlib

import pytest
from msgspec.structs import replace

import billet
from tests.client.pools import a_report, a_request, reaches, state_of
from tests.support.waiting import eventually


@pytest.fixture
async def client(billet_url, pool_name):
    async with billet.connect(billet_url, pool=pool_name, timeout_s=60) as client:
        await client.report("a", a_report())
        yield client


class Calls(list):
    """Records `(name, workload, target)`, then does what it was told to for that workload."""

    def of(self, name, **by_workload):
        async def call(event):
            self.append((name, event.workload, event.target))
            action = by_workload.get(event.workload)
            if isinstance(action, Exception):
                raise action
            return await action() if callable(action) else action

        return call


@pytest.fixture
def calls():
    return Calls()


@contextlib.asynccontextmanager
async def providing(client, **functions):
    until = asyncio.Event()
    task = asyncio.create_task(billet.provision(client, until=until, **functions))
    try:
        yield task
    finally:
        until.set()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def has_caught_up(client, marker="marker"):
    """With one call at a time, all that came before a confirmed marker has been looked at."""
    await client.place(marker)
    await reaches(client, marker, "workload.confirmed")


async def drain(client, workload):
    await client.place(a_request(workload, movable=True))
    await reaches(client, workload, "workload.confirmed")
    await client.report("a", a_report(requested={"cpu": 1}, ready=[workload]))
    await client.report("b", a_report())
    await client.configure(billet.TargetCordoned(name="a", drain=True))


async def test_a_backlog_creates_only_what_is_current_and_unconfirmed(client, calls):
    async with providing(client, create=calls.of("create")):
        await has_caught_up(client, "early")
    for workload in ("wanted", "deleted", "confirmed", "listed"):
        await client.place(workload)
    await client.release("deleted")
    await client.send(billet.WorkloadProvisioned(workload="confirmed", target="a"))
    await client.report("a", a_report(not_ready=["listed"]))
    async with providing(client, create=calls.of("create"), concurrency=1):
        await has_caught_up(client)
        await reaches(client, "wanted", "workload.confirmed")
    assert sorted(workload for _, workload, _ in calls) == ["early", "marker", "wanted"]


async def test_what_is_released_while_it_waits_its_turn_is_never_created(client, calls):
    go = asyncio.Event()
    async with providing(client, create=calls.of("create", slow=go.wait), concurrency=1):
        await client.place("slow")
        await eventually(lambda: calls)
        await client.place("dropped")
        await client.release("dropped")
        go.set()
        await has_caught_up(client)
    assert [workload for _, workload, _ in calls] == ["slow", "marker"]


async def test_declining_places_it_elsewhere_and_a_final_refusal_releases_it(client, calls):
    await client.report("b", a_report())
    create = calls.of("create", w=billet.Declined("no\x00disk"), x=billet.Declined(final=True))
    async with providing(client, create=create):
        await client.place("w")
        await client.place("x")
        assert (await reaches(client, "w", "workload.waiting")).attempt
        assert (await reaches(client, "x", "workload.released")).reason == "refused"
        await eventually(lambda: len(calls) == 3)
    assert [target for _, workload, target in calls if workload == "w"] == ["a", "b"]


async def test_after_any_other_failure_the_reservation_stays_and_no_copy_is_made(
    client, calls, caplog
):
    await client.report("b", a_report())
    async with providing(client, create=calls.of("create", w=TimeoutError()), concurrency=1):
        placed = await client.place("w")
        await eventually(lambda: "outcome unknown" in caplog.text)
        await client.place("w")
        await has_caught_up(client)
    state = await state_of(client, "w")
    assert (state.type, state.attempt) == ("workload.placed", placed.attempt)
    assert [workload for _, workload, _ in calls] == ["w", "marker"]


async def test_it_can_say_that_the_workload_went_to_another_shard(client):
    await client.configure(billet.TargetConfigured(name="b", shard="Shard B", schedulable=False))
    async with providing(client, create=lambda event: "Shard B"):
        await client.place("w")
        assert (await reaches(client, "w", "workload.confirmed")).target == "b"


async def test_nothing_is_stopped_for_a_release_or_a_loss(client, calls):
    await client.report("b", a_report())
    functions = {name: calls.of(name) for name in ("create", "stop", "migrate")}
    async with providing(client, concurrency=1, **functions):
        for workload, target in (("released", "a"), ("lost", "b")):
            await client.place(a_request(workload, running_on=target))
        await client.release("released")
        await client.configure(billet.TargetRemoved(name="b", force=True))
        await reaches(client, "lost", "workload.lost")
        await has_caught_up(client)
    assert calls == [("create", "marker", "a")]


async def test_a_move_by_restart_is_a_stop_and_then_a_create(client, calls):
    async with providing(client, create=calls.of("create"), stop=calls.of("stop")):
        await drain(client, "w")
        await eventually(lambda: len(calls) == 3)
    assert calls == [("create", "w", "a"), ("stop", "w", "a"), ("create", "w", "b")]


async def test_a_live_move_neither_stops_nor_creates(client, calls):
    async with providing(
        client, **{name: calls.of(name) for name in ("create", "stop", "migrate")}
    ):
        await drain(client, "w")
        await eventually(lambda: len(calls) == 2)
        assert (await reaches(client, "w", "workload.confirmed")).target == "b"
    assert calls == [("create", "w", "a"), ("migrate", "w", "a")]


@pytest.mark.parametrize("declines", [True, False])
async def test_an_eviction_is_refused_if_stop_declines_or_there_is_none(client, calls, declines):
    stop = calls.of("stop", w=billet.Declined(final=True)) if declines else None
    async with (
        client.events("workload.evicting") as evictions,
        providing(client, create=calls.of("create"), stop=stop),
    ):
        await drain(client, "w")
        await anext(evictions)
        assert (await reaches(client, "w", "workload.running")).target == "a"


async def test_calls_are_bounded_and_never_overlap_for_one_workload(client):
    running, most, go = [], [0], asyncio.Event()

    async def create(event):
        running.append(event.workload)
        most[0] = max(most[0], len(running))
        assert running.count(event.workload) == 1
        await go.wait()
        running.remove(event.workload)

    async with providing(client, create=create, concurrency=3):
        first = await client.place("w0")
        await eventually(lambda: running)
        await client.release("w0")
        await client.report("a", a_report())
        for number in range(6):
            await client.place(f"w{number}")
        await eventually(lambda: len(running) == 3)
        go.set()
        for number in reversed(range(6)):
            last = await reaches(client, f"w{number}", "workload.confirmed")
    assert most == [3]
    assert last.attempt > first.attempt


async def test_a_second_provisioner_stands_by_and_takes_over_what_the_first_left(
    client, calls, caplog
):
    async with providing(client, create=calls.of("first", w=asyncio.Event().wait)) as first:
        await client.place("w")
        await eventually(lambda: calls)
        async with providing(client, create=calls.of("second")):
            await eventually(lambda: "another provisioner is active" in caplog.text)
            assert calls == [("first", "w", "a")]
            first.cancel()
            await reaches(client, "w", "workload.confirmed")
    assert calls == [("first", "w", "a"), ("second", "w", "a")]


async def test_a_create_that_is_declined_during_an_eviction_gives_the_room_back(client, calls):
    async def decline_late():
        await client.report("b", a_report())
        await client.configure(billet.TargetCordoned(name="a", drain=True))
        await reaches(client, "w", "workload.evicting")
        raise billet.Declined

    async def create(event):
        await calls.of("create", w=decline_late if event.target == "a" else None)(event)

    async with providing(client, create=create, stop=calls.of("stop")):
        await client.place(a_request("w", movable=True))
        await eventually(lambda: len(calls) == 2)
        assert calls == [("create", "w", "a"), ("create", "w", "b")]
        assert (await reaches(client, "w", "workload.confirmed")).target == "b"


async def test_the_devices_that_it_really_got_replace_billets_choice(client, calls):
    gpus = {"capacity": {"gpu": 4}, "devices": {"gpu": dict.fromkeys("0123", 0)}}
    for host in ("g1", "g2"):
        await client.report(host, replace(a_report(), **gpus))

    async def is_on(target, device):
        shown = await client.show("w")
        return (shown.target, shown.devices) == (target, {"gpu": [device]})

    create = calls.of("create", w=billet.Provisioned(devices={"gpu": [2]}))
    migrate = calls.of("migrate", w=billet.Provisioned(devices={"gpu": ["3"]}))
    async with providing(client, create=create, migrate=migrate):
        await client.place(billet.WorkloadRequested(workload="w", movable=True), {"gpu": 1})
        await eventually(lambda: is_on("g1", "2"))
        await client.configure(billet.TargetCordoned(name="g1", drain=True))
        await eventually(lambda: is_on("g2", "3"))


def test_device_names_given_as_one_text_are_refused():
    with pytest.raises(billet.Rejected, match="give a list of names"):
        billet.Provisioned(devices={"gpu": "10"})


async def test_what_never_comes_up_is_stopped_and_made_elsewhere_unless_that_is_declined(
    client, calls
):
    await client.report("b", a_report())
    await client.configure(billet.PoolConfigured(ready_timeout="1s"))
    stop = calls.of("stop", kept=billet.Declined("it is nearly up"))
    async with providing(client, create=calls.of("create"), stop=stop):
        first = await client.place("stuck")
        kept = await client.place("kept")
        other = {"a": "b", "b": "a"}[first.target]
        await eventually(lambda: ("create", "stuck", other) in calls)
        await eventually(lambda: ("stop", "kept", kept.target) in calls)
        assert (await reaches(client, "kept", "workload.confirmed")).attempt == kept.attempt
    assert [name for name, workload, _ in calls if workload == "kept"] == ["create", "stop"]
    assert [name for name, workload, _ in calls if workload == "stuck"][:2] == ["create", "stop"]


async def running_on_a(client, *workloads, **fields):
    await client.report("a", a_report(requested={"cpu": len(workloads)}, ready=list(workloads)))
    for workload in workloads:
        await client.place(a_request(workload, running_on="a", **fields))


async def test_a_start_finds_the_resizes_that_have_no_answer_and_no_others(client):
    resized = []
    await running_on_a(client, "open", "answered", metadata={"vmid": "7"})
    for workload in ("open", "answered"):
        await client.resize(workload, {"cpu": 2})
    done = billet.WorkloadProvisioned(workload="answered", target="a", resources={"cpu": 2})
    await client.send(done)
    async with providing(client, create=lambda _: None, resize=resized.append, concurrency=1):
        await has_caught_up(client)
        await eventually(lambda: resized)
    assert [(e.workload, e.target, e.resources, e.metadata) for e in resized] == [
        ("open", "a", {"cpu": "2"}, {"vmid": "7"})
    ]
    await client.report("a", a_report(requested={"cpu": 4}, ready=["open", "answered"]))
    assert (await client.settled("open")).resources == {"cpu": "2"}


async def test_a_resize_that_restarts_the_workload_is_not_repeated_unless_asked_for_again(
    client, calls, caplog
):
    async def restart():
        await client.report("a", a_report(not_ready=["done", "failed"]))
        await client.report("a", a_report(ready=["done", "failed"]))

    await running_on_a(client, "done", "failed")
    resize = calls.of("resize", done=restart, failed=TimeoutError())
    async with providing(client, create=lambda _: None, resize=resize, concurrency=1):
        await has_caught_up(client, "early")
        await client.resize("failed", {"cpu": 2})
        await eventually(lambda: "outcome unknown" in caplog.text)
        await client.resize("done", {"cpu": 2})
        await eventually(lambda: len(calls) == 2)
        await has_caught_up(client)
        await has_caught_up(client, "late")
        assert [workload for _, workload, _ in calls] == ["failed", "done"]
        await client.resize("failed", {"cpu": 2})
        await eventually(lambda: len(calls) == 3)


async def test_news_of_a_size_does_not_hide_the_move_that_waits_its_turn(client, calls):
    go = asyncio.Event()
    await running_on_a(client, "w")
    functions = {"create": calls.of("create", slow=go.wait), "migrate": calls.of("migrate")}
    async with providing(client, concurrency=1, **functions):
        await client.place("slow")
        await eventually(lambda: calls)
        await client.report("b", a_report())
        await client.move("w", "b")
        grown = {"w": billet.WorkloadDetails(resources={"cpu": 2})}
        await client.report("a", a_report(ready=["w"], details=grown))
        assert (await client.resize("w", {"cpu": 3})).type == "workload.resize_waiting"
        go.set()
        shown = await client.settled("w")
    # With no `resize`, the one that followed the move was refused.
    assert (shown.target, shown.resources) == ("b", {"cpu": "2"})
    assert calls[1:] == [("migrate", "w", "a")]


async def test_what_outgrows_its_target_is_moved_and_then_resized(client, calls):
    await running_on_a(client, "w", movable=True)
    await client.report("b", a_report(cpu=32))
    functions = {name: calls.of(name) for name in ("create", "migrate", "resize")}
    async with providing(client, **functions):
        assert (await client.resize("w", {"cpu": 16})).reason == "resize"
        await eventually(lambda: len(calls) == 2)
    assert calls == [("migrate", "w", "a"), ("resize", "w", "b")]


@pytest.mark.parametrize("slow", ["create", "resize"])
async def test_a_call_that_outlasts_a_migrators_move_does_not_undo_it(client, calls, slow):
    moved = asyncio.Event()

    async def be_moved():
        await client.report("b", a_report())
        await client.move("w", "b")
        await client.send(billet.WorkloadProvisioned(workload="w", target="b"))
        # An answer can overtake the events that came before it.
        await has_caught_up(client)
        moved.set()

    functions = {"create": calls.of("create"), slow: calls.of(slow, w=be_moved)}
    if slow == "resize":
        await running_on_a(client, "w")
        await client.resize("w", {"cpu": 2})
    else:
        await client.place("w")
    async with providing(client, **functions):
        await eventually(moved.is_set)
    assert (await client.show("w")).target == "b"


@pytest.mark.parametrize("refused", ["migrate", "resize"])
async def test_a_refusal_that_comes_too_late_has_no_second_copy_made(client, calls, refused):
    async def be_overtaken():
        grown = {"w": billet.WorkloadDetails(resources={"cpu": 2})}
        await client.report("c", a_report(not_ready=["w"], details=grown))
        await client.send(billet.WorkloadProvisioned(workload="w", target="c"))
        raise billet.Declined("something else has moved it")

    await running_on_a(client, "w")
    await client.report("b", a_report())
    before = await (
        client.move("w", "b") if refused == "migrate" else client.resize("w", {"cpu": 2})
    )
    functions = {"create": calls.of("create"), refused: calls.of(refused, w=be_overtaken)}
    async with providing(client, **functions):
        await eventually(lambda: calls)
    shown = await client.show("w")
    assert (shown.phase, shown.target, shown.attempt) == ("placed", "c", before.attempt)
