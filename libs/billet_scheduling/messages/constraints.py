"""Checks of what a request says about the targets that it may use."""

from operator import attrgetter

from billet import messages
from billet.errors import invalid
from billet_scheduling.messages import fields, parts
from billet_scheduling.model.workload import UNCONSTRAINED, Constraints

_stated_constraints = attrgetter(*Constraints.__struct_fields__)
_NONE_STATED = _stated_constraints(messages.WorkloadRequested(workload=""))


def constraints_of(message: messages.WorkloadRequested) -> Constraints:
    group, spread_by, cap = message.group, message.spread_by, message.max_per_domain
    if group is None:
        if spread_by is not None or cap is not None:
            field = "max_per_domain" if spread_by is None else "spread_by"
            raise invalid(f"{field}: it keeps a group apart; name the `group` too")
        if _stated_constraints(message) == _NONE_STATED:
            return UNCONSTRAINED
    return Constraints(
        selector=fields.match("selector", message.selector),
        avoid=fields.match("avoid", message.avoid),
        prefer=fields.match("prefer", message.prefer),
        tolerations=frozenset(fields.names("tolerations", message.tolerations)),
        group=fields.optional_name("group", group),
        spread_by=fields.optional_name("spread_by", spread_by),
        max_per_domain=None if cap is None else fields.whole_number("max_per_domain", cap, 0),
        pods=parts.pod_sets(message.pods),
        bundle=fields.optional_name("bundle", message.bundle),
    )
