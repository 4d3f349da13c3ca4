"""Running a trace on each setup, and printing the comparison."""

from collections.abc import Sequence

from msgspec.structs import replace

from billet.errors import quoted
from billet_scheduling.forward.replay import replay
from billet_services.cli.errors import BadInput
from billet_services.cli.output.tables import print_heading, print_table, print_text
from billet_services.cli.simulate import wording
from billet_services.cli.simulate.mismatches import advise_on_queues, refuse_mismatches
from billet_services.cli.simulate.progress import progress
from billet_services.cli.simulate.results import Comparison, compare
from billet_services.cli.simulate.setups import Fleets, Setup
from billet_services.cli.simulate.traces import Trace
from billet_services.formatting import counted


def run(
    trace: Trace, setups: Sequence[Setup], fleets: Fleets, size_by: str | None, sizes: Sequence[int]
) -> Comparison:
    # Every fault shows before the first run, which may take minutes.
    pools = [fleets.pool_for(setup) for setup in setups]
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


def print_comparison(comparison: Comparison) -> None:
    print_text(f"{counted(comparison.jobs, 'job')} from {comparison.source}")
    names = [one.name if len(comparison.setups) > 1 else "" for one in comparison.setups]
    print_heading("Summary")
    rows = ([name, *figures] for name, figures in wording.summary(comparison))
    print_table(["", *(f">{name}" for name in names)], rows)
    for what, header, groups in (
        ("size", comparison.resource, wording.by_size(comparison)),
        ("queue", "queue", wording.by_queue(comparison)),
    ):
        if groups:
            print_heading(f"Waits by {what}")
            headers = (header, "setup", *(f">{name}" for name in wording.WAIT_HEADERS))
            print_table([h.upper() for h in headers], wording.wait_rows(comparison, groups))
    if lines := list(wording.unfinished(comparison)):
        print_heading("Never ran to the end")
        for line in lines:
            print_text(line)
