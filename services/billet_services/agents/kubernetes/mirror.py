"""A cluster's objects of one kind, held in memory and kept current by a watch."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, KeysView
from http import HTTPStatus
from typing import Generic, Protocol, TypeVar

from billet_services.agents.kubernetes.api import Api, Refused
from billet_services.agents.kubernetes.objects import Metadata
from billet_services.agents.kubernetes.work_queue import FIRST_PAUSE_S, until_done
from billet_services.agents.snapshot import CollectionFailed


class _Object(Protocol):
    @property
    def metadata(self) -> Metadata: ...


Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T", bound=_Object)


class Mirror(Generic[Key, T]):
    """Objects are grouped by `key_of`, and left out where that is None.

    `on_change` is called with each object that is added, changed or removed.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        kind: type[T],
        selector: str = "",
        *,
        key_of: Callable[[T], Key | None],
        on_change: Callable[[T], None],
    ) -> None:
        self._api, self._path, self._kind, self._selector = api, path, kind, selector
        self._key_of, self._on_change = key_of, on_change
        self._groups: dict[Key, dict[str, T]] = {}
        self._keys: dict[str, Key] = {}
        """By UID."""
        self._version: str | None = None
        """How far the watch has come. None if the next one must begin with a list."""
        self.is_listed = False
        """It was listed, and no later list has failed."""
        self.has_failed = False
        """The latest list failed."""

    def of(self, key: Key) -> list[T]:
        return list(self._groups.get(key, {}).values())

    @property
    def groups(self) -> KeysView[Key]:
        return self._groups.keys()

    async def run(self, what: str, on_list: Callable[[], None] = lambda: None) -> None:
        """Watch until cancelled. `on_list` is called after each list, also one that failed."""

        async def watch_once() -> None:
            if self._version is None:
                try:
                    await self.read_all()
                except CollectionFailed:
                    on_list()
                    raise
                on_list()
            await self._watch()

        while True:
            await until_done(f"cannot watch {what}", watch_once)
            await asyncio.sleep(FIRST_PAUSE_S)

    def put(self, written: T) -> None:
        """Take in what a call returned, unless the watch has shown it or something later."""
        if not _is_at_least(self._version, written):
            self._record(written)

    async def refresh(self, key: Key, read: Awaitable[list[T]]) -> None:
        """Bring one key up to date with a read of all its objects, ahead of the watch."""
        known, found = self.of(key), await read
        uids = {each.metadata.uid for each in found}
        for each in known:
            if each.metadata.uid not in uids:
                self.remove(each)
        for each in found:
            self.put(each)

    def remove(self, gone: T) -> None:
        if self._take_out(gone.metadata.uid):
            self._on_change(gone)

    async def _watch(self) -> None:
        changes = self._api.watch(self._path, self._kind, self._selector, self._version or "")
        try:
            async for change, each in changes:
                self._version = each.metadata.resource_version
                if change == "DELETED":
                    self.remove(each)
                elif change != "BOOKMARK":
                    self._record(each)
        except CollectionFailed as error:
            self._version = None
            # 410 only says that the server no longer has the changes since that version.
            if not (isinstance(error, Refused) and error.status == HTTPStatus.GONE):
                raise

    def _record(self, new: T) -> None:
        uid = new.metadata.uid
        old = self._groups[self._keys[uid]][uid] if uid in self._keys else None
        if old and _is_at_least(old.metadata.resource_version, new):
            return
        self._take_out(uid)
        if self._add(new) or old:
            self._on_change(new)

    def _add(self, new: T) -> bool:
        if (key := self._key_of(new)) is not None:
            self._keys[new.metadata.uid] = key
            self._groups.setdefault(key, {})[new.metadata.uid] = new
        return key is not None

    def _take_out(self, uid: str) -> bool:
        if (key := self._keys.pop(uid, None)) is not None:
            del self._groups[key][uid]
            if not self._groups[key]:
                del self._groups[key]
        return key is not None

    async def read_all(self) -> None:
        """Read everything anew. It calls no `on_change`."""
        wanted, version = [], ""
        try:
            async for page in self._api.pages(self._path, self._kind, self._selector):
                version = page.metadata.resource_version
                wanted += [each for each in page.items or () if self._key_of(each) is not None]
        except CollectionFailed:
            self.is_listed, self.has_failed = False, True
            raise
        self._groups, self._keys = {}, {}
        for each in wanted:
            self._add(each)
        self._version, self.is_listed, self.has_failed = version, True, False


def _is_at_least(version: str | None, other: _Object) -> bool:
    """The versions of a built-in kind are numbers that rise."""
    theirs = other.metadata.resource_version
    return version is not None and (len(version), version) >= (len(theirs), theirs)
