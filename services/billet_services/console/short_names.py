"""Shortens the long names of a list, keeping the parts that tell them apart."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, groupby


class _Name:
    """A path such as an Azure ID is known by its last parts, and a host name by its first."""

    def __init__(self, text: str, limit: int) -> None:
        self._is_path = "/" in text
        self.parts = text.split("/")[::-1] if self._is_path else text.split(".")
        """The part that best identifies it comes first."""
        lengths = accumulate(len(part) + 1 for part in self.parts)
        self.kept = {0, *(place for place, end in enumerate(lengths) if end <= limit + 1)}

    def __str__(self) -> str:
        shown: list[str] = []
        for is_kept, places in groupby(range(len(self.parts)), key=self.kept.__contains__):
            parts = [self.parts[place] for place in places]
            shown += parts if is_kept or parts == [""] else ["…"]
        if self._is_path:
            return "/".join(reversed(shown))
        return ".".join(shown).replace(".…", "…").replace("….", "…")

    def tell_apart_from(self, others: list["_Name"]) -> None:
        """Keep the first part that one of the others does not share, or else every part."""
        hidden = [place for place in range(len(self.parts)) if place not in self.kept]
        differing = (
            place
            for place in hidden
            if any(other.parts[place : place + 1] != [self.parts[place]] for other in others)
        )
        self.kept.update(hidden if (first := next(differing, None)) is None else [first])


def short_names(names: Iterable[str], limit: int) -> dict[str, str]:
    """Each name, with whole parts left out to bring it near `limit`. No two come out alike."""
    shortened = {text: _Name(text, limit) for text in names}
    while True:
        by_look: defaultdict[str, list[_Name]] = defaultdict(list)
        for name in shortened.values():
            by_look[str(name)].append(name)
        unclear = [
            (name, alike)
            for alike in by_look.values()
            for name in alike
            if len(alike) > 1 and len(name.kept) < len(name.parts)
        ]
        if not unclear:
            return {text: str(name) for text, name in shortened.items()}
        for name, alike in unclear:
            name.tell_apart_from(alike)
