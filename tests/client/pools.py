from datetime import UTC, datetime

import billet
from tests.support.waiting import eventually


def a_report(cpu=8, **fields):
    return billet.CapacityReported(observed_at=datetime.now(UTC), capacity={"cpu": cpu}, **fields)


def a_request(workload, cpu=1, **fields):
    return billet.WorkloadRequested(workload=workload, resources={"cpu": cpu}, **fields)


async def state_of(client, workload):
    [state] = [state async for state in client.workloads() if state.workload == workload]
    return state


async def reaches(client, workload, event_type):
    """The workload's state, once that is an event of this type."""

    async def check():
        state = await state_of(client, workload)
        return state.type == event_type and state

    return await eventually(check)
