"""How one configuration differs from another, field by field."""

from collections.abc import Iterator

from billet import queries
from billet_scheduling.messages.answers import change_between
from billet_scheduling.state.pool import Pool
from billet_scheduling.views.config.fields import Fields, Record, all_fields, stated_fields

Records = dict[tuple[str, str], Record]
"""A pool's policy, targets' settings and queues, each by its kind and name."""

_KINDS = ("pool", "target", "queue")


def records_of(pool: Pool) -> Records:
    targets = filter(None, map(pool.live_target, pool.targets))
    return {
        ("pool", pool.name): pool.policy,
        **{("target", target.name): target.config for target in targets},
        **{("queue", name): queue for name, queue in pool.queues.items()},
    }


def changes(before: Records, after: Records) -> Iterator[queries.ConfigChange]:
    for kind, name in sorted({*before, *after}, key=lambda key: (_KINDS.index(key[0]), key[1])):
        old, new = before.get((kind, name)), after.get((kind, name))
        if old != new:
            fields = _changed_fields(old, new)
            change = change_between(old, new)
            yield queries.ConfigChange(kind=kind, name=name, change=change, fields=fields)


def _changed_fields(old: Record | None, new: Record | None) -> list[queries.FieldChange]:
    # A field that returns to its default shows that value, since it is what will apply.
    fields_of = all_fields if old and new else stated_fields
    before, after = (_flat(fields_of(record)) if record else {} for record in (old, new))
    return [
        queries.FieldChange(field=field, before=before.get(field), after=after.get(field))
        for field in sorted({*before, *after})
        if before.get(field) != after.get(field)
    ]


def _flat(fields: Fields) -> Fields:
    """With each entry of a map as a field of its own."""
    flat: Fields = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": entry for key, entry in value.items()}
        else:
            flat[name] = value
    return flat
