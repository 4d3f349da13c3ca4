"""Which fields the stored records have, and which of them a database uses."""

import json

import msgspec
from msgspec.inspect import StructType, type_info

from billet_ledger.records import _DECODERS, decode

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


def omitted_defaults():
    """What a stored document means by leaving a field out, by the field's path."""
    return {
        f"{path}.{field.encode_name}": json.loads(msgspec.json.encode(_default(field)))
        for kind, decoder in _DECODERS.items()
        for path, struct in _structs(type_info(decoder.type), kind)
        if struct.cls.__struct_config__.omit_defaults
        for field in struct.fields
        if not field.required
    }


def _declared(info):
    for _, struct in _structs(info):
        yield from (f"{struct.cls.__name__}.{field.name}" for field in struct.fields)


def _structs(info, path=""):
    """The structs within a type, each with the stored names of the fields that lead to it."""
    if isinstance(info, StructType):
        yield path, info
        for field in info.fields:
            yield from _structs(field.type, f"{path}.{field.encode_name}")
    else:
        inner = [getattr(info, name, None) for name in ("type", "item_type", "value_type")]
        inner += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
        for one in filter(None, inner):
            yield from _structs(one, path)


def _default(field):
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _in_use(value):
    if isinstance(value, msgspec.Struct):
        for field in msgspec.structs.fields(value):
            if (inner := getattr(value, field.name)) != _default(field):
                yield f"{type(value).__name__}.{field.name}"
                yield from _in_use(inner)
    elif isinstance(value, dict | list | tuple | frozenset):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _in_use(inner)
