"""The map of a fleet: how each target looks, which are shown, and where."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from billet.queries import TargetView, Usage
from billet_services.wording.targets import RealUse, real_use

FULL = 0.9
BLOCK = 100
"""Up to this many targets are named tiles. More are drawn in square blocks of this many."""
MARKS = ("open", "full", "reserved", "stale", "unhealthy", "cordoned", "draining")

_LAYERS = ("open", "level", "full", "stale", "unhealthy", "cordoned", "draining", "reserved")
"""From the bottom up. `level` shows how full an open target is."""
_CELLS_IN_A_ROW = 10
_CELL_SPACING = 12
_MOST_GROUPS = 24
_DIGITS = re.compile(r"([0-9]+)")
_URGENCY = {"unhealthy": 0, "stale": 1, "draining": 2, "cordoned": 3}
# Each mark has a shape of its own, drawn from a cell's top left corner in a 10 by 10 square.
_SHAPES = {
    "open": "m5 0v10",
    "full": "m5 0v10",
    "reserved": "m5 2l3 3-3 3-3-3z",
    "stale": "m1.5 5a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "unhealthy": "m1 1l8 8m0-8l-8 8",
    "cordoned": "m1 9l8-8",
    "draining": "m1 3l4 5 4-5",
}


@dataclass(frozen=True, slots=True)
class Tile:
    """A target on the map. `share` is how full one resource is, against its limit or ceiling."""

    target: TargetView
    resource: str | None
    share: float
    is_reserved: bool

    @property
    def status(self) -> str:
        if self.target.state != "ready":
            return self.target.state
        return "full" if self.share >= FULL else "open"

    @property
    def marks(self) -> tuple[str, ...]:
        marks = (self.status, *self.target.states[1:])
        return (*marks, "reserved") if self.is_reserved else marks


@dataclass(frozen=True)
class Fleet:
    """Every target in the order of the map. It is computed once for all viewers."""

    tiles: list[Tile]
    groupings: list[str]
    """The labels that have few enough values to group by."""
    to_ceiling: bool
    full: set[str]
    """The resources in which some target is full."""
    real: dict[str, RealUse]

    @classmethod
    def of(cls, targets: Sequence[TargetView], *, to_ceiling: bool) -> "Fleet":
        values: defaultdict[str, set[str]] = defaultdict(set)
        for target in targets:
            for label, value in target.labels.items():
                values[label].add(value)
        values.pop("name", None)
        ordered = sorted(targets, key=lambda target: _natural_order(target.name))
        full = {
            name
            for target in targets
            for name, usage in target.resources.items()
            if usage.checked and share_of(usage, to_ceiling) >= FULL
        }
        return cls(
            [tile_of(target, to_ceiling=to_ceiling) for target in ordered],
            sorted(label for label, found in values.items() if len(found) <= _MOST_GROUPS),
            to_ceiling,
            full,
            real_use(targets),
        )


@dataclass(frozen=True)
class MapOptions:
    """The search, filters and grouping that a viewer chose."""

    search: str = ""
    mark: str = ""
    resource: str = ""
    by: str = ""
    group: str = ""
    block: int = 0
    """The block of `group` to zoom in on, counted from 1. 0 shows the whole map."""


@dataclass(frozen=True)
class Group:
    value: str
    tiles: list[Tile]

    def blocks(self) -> list[list[Tile]]:
        return [self.tiles[start : start + BLOCK] for start in range(0, len(self.tiles), BLOCK)]


@dataclass(frozen=True)
class Map:
    groups: list[Group]
    counts: Counter[str]
    """How many of the targets that match the search have each mark."""
    tiles: list[Tile]
    """The targets on the map: those out of service first, then the fullest."""


def tile_of(target: TargetView, *, to_ceiling: bool, resource: str = "") -> Tile:
    """Measure a target in `resource`, or else in the checked one that is fullest."""
    shares = {
        name: share_of(usage, to_ceiling)
        for name, usage in target.resources.items()
        if (name == resource if resource else usage.checked)
    }
    fullest = max(shares, key=shares.__getitem__, default=None)
    is_reserved = any(usage.reserved for usage in target.resources.values())
    return Tile(target, fullest, 0 if fullest is None else shares[fullest], is_reserved)


def share_of(usage: Usage, to_ceiling: bool) -> float:
    taken = usage.used + usage.starting + usage.reserved
    bound = usage.ceiling if to_ceiling else usage.limit
    return taken / bound if bound > 0 else float(taken > 0)


def lay_out(fleet: Fleet, options: MapOptions) -> Map:
    tiles = fleet.tiles
    if terms := options.search.lower().split():
        tiles = [tile for tile in tiles if _matches(tile.target, terms)]
    if options.resource:
        tiles = [
            tile_of(tile.target, to_ceiling=fleet.to_ceiling, resource=options.resource)
            for tile in tiles
            if options.resource in tile.target.resources
        ]
    counts = count_marks(tiles)
    by = options.by if options.by in fleet.groupings else None
    members: defaultdict[str, list[Tile]] = defaultdict(list)
    for tile in tiles:
        if not options.mark or options.mark in tile.marks:
            members[tile.target.labels.get(by, "") if by else ""].append(tile)
    if options.block:
        start = (options.block - 1) * BLOCK
        groups = [Group(options.group, members[options.group][start : start + BLOCK])]
    else:
        values = sorted(members, key=lambda value: (not value, _natural_order(value)))
        groups = [Group(value, members[value]) for value in values]
    shown = [tile for group in groups for tile in group.tiles]
    shown.sort(key=lambda tile: (_urgency(tile), -tile.share))
    return Map(groups, counts, shown)


def count_marks(tiles: Iterable[Tile]) -> Counter[str]:
    return Counter(mark for tile in tiles for mark in tile.marks)


def outlines(block: Sequence[Tile]) -> dict[str, str]:
    """A block as one SVG path for each mark, so that 10,000 targets are not 10,000 elements.

    Cells are sorted by state and fullness, because in the order of their names no pattern shows.
    """
    block = sorted(block, key=lambda tile: (_urgency(tile), not tile.is_reserved, -tile.share))
    paths: dict[str, list[str]] = {layer: [] for layer in _LAYERS}
    for place, tile in enumerate(block):
        row, column = divmod(place, _CELLS_IN_A_ROW)
        x, y = column * _CELL_SPACING, row * _CELL_SPACING
        for mark in tile.marks:
            paths[mark].append(f"M{x} {y}{_SHAPES[mark]}")
        if tile.share and tile.status == "open":
            paths["level"].append(f"M{x + 5} {y + 10}v-{max(1, int(tile.share * 10))}")
    return {layer: "".join(parts) for layer, parts in paths.items() if parts}


def shape_of(mark: str) -> str:
    return f"M0 0{_SHAPES[mark]}"


def _urgency(tile: Tile) -> int:
    return _URGENCY.get(tile.target.state, len(_URGENCY))


def _matches(target: TargetView, terms: list[str]) -> bool:
    """A term is a part of the name, of a label or of a taint; `label=value` must match whole."""
    labels = [f"{label}={value}".lower() for label, value in target.labels.items()]
    words = [target.name, *labels, *map(str.lower, target.taints)]
    pairs = {*words, f"name={target.name}", f"shard={target.shard}".lower()}
    return all(
        term in pairs if "=" in term else any(term in word for word in words) for term in terms
    )


def _natural_order(name: str) -> str:
    """A key that puts node-2 before node-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name)
