import asyncio
import contextlib

from billet_runtime.process import cancel_until_ended


def test_a_service_stops_even_if_a_task_deep_inside_swallows_its_cancellation():
    async def stubborn(running):
        running.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def service(running):
        async with asyncio.TaskGroup() as group:
            group.create_task(stubborn(running))

    async def start_and_stop():
        running = asyncio.Event()
        task = asyncio.create_task(service(running))
        await running.wait()
        async with asyncio.timeout(30):
            await cancel_until_ended([task], timeout_s=0.01)
        return task

    assert asyncio.run(start_and_stop()).cancelled()
