"""What differs between running Jobs on members, and on the hub itself."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from billet.events import WorkloadPlaced
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Json
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.notices import Notice
from billet_services.dispatcher.steps import Run, Whereabouts


class Mode(Protocol):
    """`placed_on` is the target that Billet has the Job's workload on, if any."""

    how_to_resume: str
    targets: Sequence[str]
    """Those that a Job may be placed on. Empty for any."""

    def watch(self, tasks: asyncio.TaskGroup, on_list: Callable[[], None]) -> None: ...

    def job_ids(self) -> Iterable[JobId]:
        """Those of which something is left, whether or not the hub still has them."""

    def is_held(self, job: Job) -> bool:
        """Whether its owner wants it not to run."""

    def check(self, job: Job) -> None:
        """Raises `Rejected` for a Job that cannot run in this mode."""

    def whereabouts(self, job_id: JobId, job: Job | None, placed_on: str | None) -> Whereabouts: ...

    def is_kept(self, job: Job) -> bool:
        """Whether the copy of an ended Job is to stay for now. It wakes the Job afterwards."""

    def status_of(self, job: Job, run: Run | None) -> Json | None:
        """The patch that the Job's status needs, if any."""

    async def refresh(self, job_id: JobId, job: Job | None, placed_on: str | None) -> None:
        """Read anew all that `whereabouts` goes by."""

    async def start(self, job: Job, placed: WorkloadPlaced) -> None:
        """Record a run. Raises `Declined` if the cluster will not have it."""

    async def resume(self, run: Run) -> None: ...

    async def stop(self, run: Run) -> None: ...

    async def remove_strays(self, job_id: JobId, job: Job | None) -> None: ...

    async def remove_ended(self, job: Job, run: Run) -> None: ...

    async def forget(self, job: Job) -> None: ...

    async def hold(self, job: Job, notice: Notice) -> None: ...


def without_record(job: Job) -> dict[str, str | None]:
    """The annotations to remove when a run is over. A Job that has ended goes on saying where."""
    return dict.fromkeys([marks.RUN] if job.ending else [marks.RUN, marks.MEMBER])
