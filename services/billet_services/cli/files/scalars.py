"""Gives each unquoted scalar the type that its field wants.

YAML's own guesses would turn a label `no` into False and a version `1.10` into 1.1.
"""

import contextlib
import functools
import math
import re
from datetime import datetime
from typing import Any

from msgspec import inspect

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

type_of = functools.cache(inspect.type_info)


class Unquoted(str):
    """A scalar that was written without quotes, and so may be text, a number or a boolean."""


def typed(value: Any, wanted: inspect.Type) -> Any:
    """Convert what fits `wanted`, and drop null fields. Validation will name what does not fit."""
    match wanted, value:
        case inspect.StrType() | inspect.LiteralType(), str() | bool():
            return str(value).lower() if isinstance(value, bool) else str(value)
        case inspect.UnionType(), str() if not isinstance(value, Unquoted):
            return value  # An optional time in quotes is left to msgspec, which rounds nanoseconds.
        case inspect.UnionType(types=options), _:
            # The first option that fits wins. A quantity's is text, which is exact unlike a float.
            return functools.reduce(typed, options, value)
        case inspect.StructType(fields=fields), dict():
            types, text = {one.encode_name: one.type for one in fields}, type_of(str)
            return {k: typed(v, types.get(k, text)) for k, v in value.items() if v is not None}
        case inspect.DictType(value_type=inspect.UnionType(includes_none=True) as entry), dict():
            return {key: typed(item, entry) for key, item in value.items()}  # An empty node.
        case inspect.DictType(value_type=item_type), dict():
            return {key: typed(item, item_type) for key, item in value.items() if item is not None}
        case inspect.ListType(item_type=item_type), list():
            return [typed(item, item_type) for item in value]
        case inspect.BoolType(), Unquoted():
            return _BOOLEANS.get(value.lower(), value)
        case inspect.IntType() | inspect.FloatType(), Unquoted():
            if _INTEGER.fullmatch(value):
                return int(value)
            if _NUMBER.fullmatch(value) and math.isfinite(number := float(value)):
                return int(number) if number.is_integer() and abs(number) < 2**53 else number
        case inspect.DateTimeType(), str():
            # YAML allows a space before the time and before the offset.
            with contextlib.suppress(ValueError):
                return datetime.fromisoformat(re.sub(r" +(?=[-+Z])", "", value)).isoformat()
    return value
