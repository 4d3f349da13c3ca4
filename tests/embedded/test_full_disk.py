"""`billet up` on a small file system of the test's own, which is then filled to the last byte."""

import asyncio
import itertools
import os
import re
import signal
from datetime import UTC, datetime

import pytest

import billet
from billet_services.embedded.binaries import find_postgres
from billet_services.embedded.data_folder import embedded_urls
from billet_services.embedded.disk import full_disk
from tests.support.servers import run_billet
from tests.support.small_disk import CannotMount, fill, free, small_disk, use_up_log_files
from tests.support.up import Up, is_alive
from tests.support.waiting import eventually

ANY_PORT = ("--nats-port", "0", "--no-web")
SMALL_STREAMS = {"BILLET_STREAM_INPUT_SIZE": "16Mi", "BILLET_STREAM_EVENTS_SIZE": "64Mi"}
SENDERS = 4


@pytest.fixture
def disk(tmp_path):
    try:
        with small_disk(tmp_path / "disk", "size=160m,nr_inodes=5000") as folder:
            yield folder
    except CannotMount as error:
        pytest.skip(str(error))


@pytest.mark.timeout(400)
async def test_it_tells_of_a_full_disk_and_then_carries_on_with_nothing_lost(disk):
    folder, answered, is_done = disk / "data", {}, False

    async def send(client, sender):
        for number in itertools.count():
            workload = f"job-{sender}-{number}"
            answered[workload] = (await client.place(workload, {"cpu": 1})).attempt
            if is_done:
                return
            await asyncio.sleep(0.02)

    async def doctor(*options):
        return await asyncio.to_thread(run_billet, "doctor", *options)

    async def free_and_see_answers_again():
        free(disk)
        before = len(answered)
        await eventually(lambda: len(answered) > before + 20)

    with Up(folder, *ANY_PORT, env=SMALL_STREAMS) as up:
        async with billet.connect(up.url, timeout_s=300) as client, asyncio.TaskGroup() as senders:
            report = billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": 10**6})
            await client.report("a", report)
            for sender in range(SENDERS):
                senders.create_task(send(client, sender))
            await eventually(lambda: len(answered) > 20)

            # First both servers live through it, and nats-server fails to store requests.
            fill(disk)
            from_afar = await doctor("--nats", up.url)
            assert "nats-server cannot write to its disk" in from_afar.stdout
            await free_and_see_answers_again()

            # Then both end, and are started while the disk is still full.
            postgres, nats = up.pid_of("postgres"), up.pid_of("nats-server")
            database_url = embedded_urls(folder).database_url
            fill(disk)
            await asyncio.to_thread(use_up_log_files, find_postgres(), database_url)
            await eventually(lambda: not is_alive(postgres))
            fill(disk)  # Postgres frees a little as it ends.
            reconnects = client.connection.reconnects
            os.kill(nats, signal.SIGKILL)
            await eventually(lambda: client.connection.reconnects > reconnects)
            nearby = await doctor("--data-dir", folder)
            assert nearby.returncode == 1
            assert f"the disk that holds {folder} is full" in nearby.stdout.splitlines()[0]
            await free_and_see_answers_again()
            is_done = True

        async with billet.connect(up.url, timeout_s=90) as client:
            assert {state.workload: state.attempt async for state in client.workloads()} == answered
            async with client.events("workload.placed", follow=False) as events:
                assert {event.workload: event.attempt async for event in events} == answered
        assert (healthy := await doctor("--data-dir", folder)).returncode == 0, healthy.stdout

    assert re.search(r"the disk that holds .* is full \(\d+ MiB free\); free some space", up.stderr)
    assert "while the disk is full; starting it again" in up.stderr
    assert "the disk that was full has room again" in up.stderr


def test_a_start_on_a_full_disk_says_so(disk):
    fill(disk)
    done = run_billet("up", "--data-dir", disk / "data", *ANY_PORT)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: the disk that holds {disk / 'data'} is full")


def test_a_disk_with_no_inodes_left_is_full(disk):
    assert full_disk(disk) is None
    with pytest.raises(OSError, match="No space left"):
        for number in itertools.count():
            (disk / str(number)).touch()
    assert full_disk(disk) == f"the disk that holds {disk} is full (No space left on device)"
