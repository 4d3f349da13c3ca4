"""Calls the user's function for an order, and turns what it did into a message for Billet."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from billet._provisioning.orders import Order
from billet.errors import invalid, quoted
from billet.events import WorkloadEvicting, WorkloadPlaced, WorkloadResizing
from billet.messages import (
    ProvisioningMessage,
    Resources,
    WorkloadProvisioned,
    WorkloadRefused,
    WorkloadStopped,
)

_REFUSAL_LENGTH = 1000

_log = logging.getLogger("billet.provisioner")


@dataclass(frozen=True, kw_only=True)
class Provisioned:
    """Return this from `create` or `migrate` to say what differs from the event.

    `shard` is where the workload went instead. `devices` are those that it really got, such as
    `{"gpu": ["2", "3"]}`, and replace Billet's choice.
    """

    shard: str | None = None
    devices: Mapping[str, Sequence[str | int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for resource, names in self.devices.items():
            # Text is a sequence too, and "10" would be read as the devices 1 and 0.
            if isinstance(names, str | int):
                raise invalid(f"devices.{resource}: give a list of names, such as [{names!r}]")


class Declined(Exception):
    """Raise this from any of a provisioner's functions to say that nothing at all was done.

    Billet then places the workload elsewhere, or calls off its eviction or its resize. From
    `create`, `final` says that no other target would do either, and releases the workload.
    """

    def __init__(self, message: str = "", *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class OutcomeUnknown(Exception):
    """Like any other failure, but logged without a traceback."""


Create = Callable[[WorkloadPlaced], Awaitable[Provisioned | str | None] | Provisioned | str | None]
Evict = Callable[[WorkloadEvicting], Awaitable[Provisioned | None] | Provisioned | None]
Resize = Callable[[WorkloadResizing], object]


@dataclass(frozen=True, kw_only=True)
class Functions:
    """Those that were given to `provision` or `run_migrator`."""

    create: Create | None = None
    stop: Evict | None = None
    migrate: Evict | None = None
    resize: Resize | None = None

    async def carry_out(self, order: Order) -> ProvisioningMessage:
        """Returns the answer to the order. If it raises, the outcome is unknown."""
        try:
            if isinstance(order, WorkloadPlaced):
                return await self._create(order)
            if isinstance(order, WorkloadResizing):
                return await self._resize(order)
            return await self._evict(order)
        except Declined as declined:
            return _refusal(order, declined)

    async def _create(self, order: WorkloadPlaced) -> WorkloadProvisioned:
        # Only a migrator has no `create`, and it takes no order but a move.
        assert self.create is not None
        result = await _call(self.create, order)
        result = Provisioned(shard=result) if isinstance(result, str) else result
        return _confirmation(order, order.target, result)

    async def _resize(self, order: WorkloadResizing) -> WorkloadProvisioned:
        if self.resize is None:
            _log.warning(
                "%s: refusing its resize, as no `resize` was given", quoted(order.workload)
            )
            raise Declined("this provisioner was given no way to resize a workload")
        await _call(self.resize, order)
        return _confirmation(order, order.target, None)

    async def _evict(self, order: WorkloadEvicting) -> WorkloadProvisioned | WorkloadStopped:
        if order.to is not None and self.migrate is not None:
            return _confirmation(order, order.to, await _call(self.migrate, order))
        if self.stop is None:
            _log.warning(
                "%s: refusing its eviction (%s), as no `stop` was given",
                quoted(order.workload),
                order.reason,
            )
            raise Declined("this provisioner was given no way to stop a workload")
        await _call(self.stop, order)
        return WorkloadStopped(workload=order.workload, attempt=order.attempt)


async def _call(function: Callable[[Any], object], order: Order) -> object:
    if inspect.iscoroutinefunction(function):
        return await function(order)
    result = await asyncio.to_thread(function, order)
    return await result if inspect.isawaitable(result) else result


def _confirmation(order: Order, target: str | None, result: object) -> WorkloadProvisioned:
    """A result that is no `Provisioned` is ignored: it may be what some API gave the function."""
    actual = result if isinstance(result, Provisioned) else Provisioned()
    return WorkloadProvisioned(
        workload=order.workload,
        attempt=order.attempt,
        shard=actual.shard,
        target=target if actual.shard is None else None,
        devices={resource: list(map(str, names)) for resource, names in actual.devices.items()},
        resources=_size(order),
    )


def _refusal(order: Order, declined: Declined) -> WorkloadRefused:
    return WorkloadRefused(
        workload=order.workload,
        attempt=order.attempt,
        message="".join(c if c.isprintable() else " " for c in str(declined)[-_REFUSAL_LENGTH:]),
        final=declined.final and isinstance(order, WorkloadPlaced),
        resources=_size(order),
    )


def _size(order: Order) -> Resources:
    """Only the answer to a resize has a size. That is how Billet tells it from other answers."""
    return dict(order.resources) if isinstance(order, WorkloadResizing) else {}
