"""The targets with the most of the workload's `prefer` labels come first."""

from billet_scheduling.select.ranking.criterion import Criterion

PREFER = Criterion(
    step="prefer",
    words="with the most preferred labels",
    applies=lambda _, asked: asked.prefer,
    ranker=lambda ranking: (-ranking.room.targets.labels.matches(ranking.constraints.prefer)).take,
)
