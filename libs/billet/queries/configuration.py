"""The replies about a pool's configuration: its policy, its targets' settings and its queues."""

from typing import Any

from billet.queries.reply import Reply

Setting = bool | int | float | str | list[str] | None


class Config(Reply, frozen=True, kw_only=True):
    messages: list[dict[str, Any]]
    """As in a file, without defaults: the policy, the targets, then the queues, parents first."""


class FieldChange(Reply, frozen=True, kw_only=True):
    field: str
    """An entry of a map is named after a dot: `quota.gpu`."""
    before: Setting
    """None if it is not set."""
    after: Setting


class ConfigChange(Reply, frozen=True, kw_only=True):
    kind: str
    """`pool`, `target` or `queue`."""
    name: str
    change: str
    """`created`, `changed` or `removed`."""
    fields: list[FieldChange]
    """Those that differ. Of what is created or removed, those that are not at their default."""
