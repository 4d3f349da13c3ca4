"""Runs a trace on each setup."""

from collections.abc import Sequence

from msgspec.structs import replace

from billet.errors import quoted
from billet_scheduling.forward.replay import replay
from billet_services.cli.errors import BadInput
from billet_services.cli.simulate.mismatches import advise_on_queues, refuse_mismatches
from billet_services.cli.simulate.progress import progress
from billet_services.cli.simulate.results import Comparison, compare
from billet_services.cli.simulate.setups import PoolBuilder, Setup
from billet_services.cli.simulate.traces import Trace


def run(
    trace: Trace,
    setups: Sequence[Setup],
    builder: PoolBuilder,
    size_by: str | None,
    sizes: Sequence[int],
) -> Comparison:
    # Check every setup before the first run, which may take minutes.
    pools = [builder.pool_for(setup) for setup in setups]
    if trace.resources:
        for setup, pool in zip(setups, pools, strict=True):
            refuse_mismatches(trace, pool, f"{setup.name}: " if len(setups) > 1 else "")
    if size_by and not any(size_by in job.size for job in trace.jobs):
        raise BadInput(f"--size-by: no job asks for {quoted(size_by)}")
    runs = []
    for setup, pool in zip(setups, pools, strict=True):
        jobs = [
            replace(
                job,
                expected_us=None if setup.no_durations else job.expected_us,
                preemptible=setup.all_preemptible or job.preemptible,
            )
            for job in trace.jobs
        ]
        with progress(setup.name, len(jobs)) as advance:
            replayed = replay(pool, jobs, advance)
        if trace.resources:
            advise_on_queues(replayed, pool)
        runs.append((setup.name, replayed))
    return compare(trace.source, runs, size_by, sizes)
