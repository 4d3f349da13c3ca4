"""Lets one dispatcher of a hub work, while the others stand by.

A Lease on the hub passes on in seconds even if its holder's machine is cut off, which NATS would
take minutes to notice. It only prevents wasted work: nothing runs twice if two hold it at once.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

from msgspec import Struct

from billet_services.agents.kubernetes.api import Api, NotFound, Refused
from billet_services.agents.kubernetes.objects import Metadata
from billet_services.agents.snapshot import CollectionFailed

_NAME = "billet-dispatcher"
_PATH = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{_NAME}"
_TRIES_IN_A_TERM = 6

_log = logging.getLogger(__name__)


class _Spec(Struct, frozen=True, rename="camel"):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Record(Struct, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()


class Lease:
    def __init__(self, api: Api, duration_s: float) -> None:
        self._api, self._duration_s = api, duration_s
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._record = _Record()
        self._changed_at = 0.0
        """When the record was last seen to change. Clocks differ, so its own time is not used."""
        self._held_until = 0.0
        self._last_logged = ""

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def run(self, on_taken: Callable[[], None]) -> None:
        """Run until cancelled. `on_taken` is also called after any gap in holding it."""
        while True:
            try:
                async with asyncio.timeout(self._duration_s):
                    await self._take_or_renew(on_taken)
            except (CollectionFailed, TimeoutError) as error:
                is_race = isinstance(error, Refused) and error.status == HTTPStatus.CONFLICT
                if not is_race:
                    self._log_once(
                        f"cannot use the hub's Lease: {str(error) or 'it does not answer'}"
                    )
            await asyncio.sleep(self._duration_s / _TRIES_IN_A_TERM)

    async def give_up(self) -> None:
        """Free the Lease, so that the next dispatcher need not wait for it to expire."""
        if self.is_held:
            self._held_until = 0
            try:
                async with asyncio.timeout(2):
                    await self._read()
                    if self._record.spec.holder_identity == self._identity:
                        await self._write("")
            except (CollectionFailed, TimeoutError):
                _log.warning("cannot hand the Lease on; the next dispatcher waits for its end")

    async def _take_or_renew(self, on_taken: Callable[[], None]) -> None:
        await self._read()
        began, spec = time.monotonic(), self._record.spec
        is_free = not spec.holder_identity or began > self._changed_at + spec.lease_duration_seconds
        if spec.holder_identity != self._identity and not is_free:
            self._held_until = 0
            self._log_once(f"standing by: {spec.holder_identity} is the active dispatcher")
            return
        await self._write(self._identity)
        was_held, self._held_until = self.is_held, began + self._duration_s
        if not was_held:
            self._last_logged = ""
            on_taken()

    async def _read(self) -> None:
        try:
            record = await self._api.get(_PATH, _Record)
        except NotFound:
            record = _Record()
        if record.metadata.resource_version != self._record.metadata.resource_version:
            self._record, self._changed_at = record, time.monotonic()

    async def _write(self, holder: str) -> None:
        """It creates the Lease if there is none, and fails if another has written it meanwhile."""
        body = {
            "metadata": {"name": _NAME, "resourceVersion": self._record.metadata.resource_version},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": math.ceil(self._duration_s),
                "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        await self._api.write("PUT", _PATH, body, _Record)

    def _log_once(self, words: str) -> None:
        if words != self._last_logged:
            _log.warning("%s", words)
        self._last_logged = words
