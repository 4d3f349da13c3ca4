"""What differs between running Jobs on members, and on the hub itself."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from billet.events import WorkloadPlaced
from billet_services.dispatcher import marks
from billet_services.dispatcher.batch_job import Job, Json
from billet_services.dispatcher.marks import JobId
from billet_services.dispatcher.notices import Notice
from billet_services.dispatcher.steps import Run, Whereabouts


class Mode(ABC):
    """The first methods give the `Facts` of a Job, and the rest each carry out a `Step`.

    `placed_on` is the target that Billet has the Job's workload on, if any.
    """

    how_to_resume: str
    """Advice for the owner of a held Job."""
    targets: Sequence[str]
    """The targets that a Job may be placed on. Empty for any."""

    @abstractmethod
    def watch(self, tasks: asyncio.TaskGroup, on_list: Callable[[], None]) -> None:
        """Start the watches that `whereabouts` reads from."""

    @abstractmethod
    def job_ids(self) -> Iterable[JobId]:
        """The Jobs that have a copy or a pod left, whether or not the hub still has them."""

    @abstractmethod
    def whereabouts(self, job_id: JobId, job: Job | None, placed_on: str | None) -> Whereabouts:
        """What runs for a Job, as far as the watches have shown."""

    @abstractmethod
    async def refresh(self, job_id: JobId, job: Job | None, placed_on: str | None) -> None:
        """Read all that `whereabouts` needs from the clusters, since a watch may lag."""

    @abstractmethod
    def is_held(self, job: Job) -> bool:
        """Whether its owner does not want it to run now."""

    def why_it_cannot_run(self, job: Job) -> str | None:
        """For a Job that this mode can never run."""
        return None

    def status_patch(self, job: Job, run: Run | None) -> Json | None:
        """The patch that the Job's status needs. None if Kubernetes keeps that current itself."""
        return None

    @abstractmethod
    async def start(self, job: Job, placed: WorkloadPlaced) -> None:
        """Record a run on the Job. Raises `Declined` if the cluster refuses it."""

    async def resume(self, run: Run) -> None:
        """Only a mode whose `start` leaves the run in `Stage.STARTING` needs this."""
        raise NotImplementedError

    @abstractmethod
    async def stop(self, run: Run) -> None:
        """Begin to stop its pods."""

    @abstractmethod
    async def remove_strays(self, job_id: JobId, job: Job | None) -> None:
        """Stop whatever runs for the Job, or could, without being recorded on it."""

    @abstractmethod
    async def remove_ended(self, job: Job, run: Run) -> None:
        """Take a run that has ended out of its cluster's reports."""

    @abstractmethod
    async def remove_record(self, job: Job) -> None:
        """Take the record of a run that is gone off the Job."""

    @abstractmethod
    async def hold(self, job: Job, notice: Notice) -> None:
        """Keep the Job out of the line until its owner resumes it."""


def without_record(job: Job) -> dict[str, str | None]:
    """The annotations to remove when a run is over. An ended Job keeps the name of its member."""
    return dict.fromkeys([marks.RUN] if job.ending else [marks.RUN, marks.MEMBER])
