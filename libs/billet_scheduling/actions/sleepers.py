"""Items that each sleep until one of their own topics is reported."""

from collections.abc import Collection, Iterable
from typing import Generic, TypeVar

from billet_scheduling.index.changes import Topic

_Item = TypeVar("_Item")


class Sleepers(Generic[_Item]):
    def __init__(self) -> None:
        self._by_topic: dict[Topic, set[_Item]] = {}
        self._topics_of: dict[_Item, Collection[Topic]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_topic)

    def sleep(self, item: _Item, topics: Collection[Topic]) -> None:
        self.forget(item)
        self._topics_of[item] = topics
        for topic in topics:
            self._by_topic.setdefault(topic, set()).add(item)

    def wake(self, topics: Iterable[Topic]) -> list[_Item]:
        """The items that slept on any of these topics. Each topic wakes an item only once."""
        return [item for topic in topics for item in self._by_topic.pop(topic, ())]

    def forget(self, item: _Item) -> None:
        for topic in self._topics_of.pop(item, ()):
            if items := self._by_topic.get(topic):
                items.discard(item)
                if not items:
                    del self._by_topic[topic]
