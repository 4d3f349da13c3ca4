"""Which fields the stored records have, and which of them a database uses."""

import msgspec
from msgspec.inspect import StructType, type_info

from billet_ledger.records import decode

_DOCUMENTS = """
SELECT 'pool', pool, state FROM pools WHERE state IS NOT NULL
UNION ALL SELECT 'target', target, document FROM targets
UNION ALL SELECT 'workload', workload, document FROM workloads
UNION ALL SELECT 'queue', queue, document FROM queues
UNION ALL SELECT 'gang', gang, document FROM gangs
"""


async def stored_records(database):
    """Each stored document as text, with the record that it decodes to."""
    return [(row[2], decode(*row)) for row in await database.fetch(_DOCUMENTS)]


def unused_fields(records):
    """The fields that have their default in every one of these records, nested ones included."""
    declared = {name for kind in set(map(type, records)) for name in _declared(type_info(kind))}
    return sorted(declared.difference(_in_use(records)))


def _declared(info):
    if isinstance(info, StructType):
        yield from (f"{info.cls.__name__}.{field.name}" for field in info.fields)
        inner = [field.type for field in info.fields]
    else:
        inner = [getattr(info, name, None) for name in ("type", "item_type", "value_type")]
        inner += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    for one in filter(None, inner):
        yield from _declared(one)


def _in_use(value):
    if isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            has_factory = field.default_factory is not msgspec.NODEFAULT
            default = field.default_factory() if has_factory else field.default
            if (inner := getattr(value, field.name)) != default:
                yield f"{type(value).__name__}.{field.name}"
                yield from _in_use(inner)
    elif isinstance(value, dict | list | tuple | frozenset):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _in_use(inner)
