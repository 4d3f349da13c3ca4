"""Configuring and pausing a pool."""

from msgspec.structs import replace

from billet import limits
from billet.errors import Rejected, invalid, quoted, too_large
from billet_scheduling.facts.adoption_and_drift import adopt_if_listed
from billet_scheduling.facts.timers import due_at
from billet_scheduling.messages.answers import change_between, confirm_config
from billet_scheduling.model.policy import Policy
from billet_scheduling.model.resource_models import resource_of
from billet_scheduling.state.faults import forget_faults
from billet_scheduling.state.pool import Pool
from billet_scheduling.state.reservations import store_workload
from billet_scheduling.state.resource_names import resources_in_use


def configure(pool: Pool, policy: Policy) -> None:
    named = (
        policy.rank_by,
        policy.overcommit,
        policy.default_resources,
        policy.learn,
        policy.models,
    )
    resources = resources_in_use(pool).union(*named)
    if len(resources) > limits.RESOURCE_NAMES:
        most = limits.RESOURCE_NAMES
        raise too_large(f"the pool would have {len(resources)} resource names; use up to {most}")
    _refuse_model_names(pool, policy)
    old = pool.policy
    confirm_config(pool, "pool", pool.name, change_between(old, policy))
    pool.put_state(replace(pool.state, policy=policy, resources=resources, configured_seq=pool.seq))
    forget_faults(pool)
    if policy.models != old.models:
        for holder in [workload for workload in pool.workloads.values() if workload.held_targets]:
            store_workload(pool, holder)  # It is charged for the models where it is.
    if policy != old:
        # The ledger works out a workload's deadline as it stores it, so have it store these again.
        for key, workload in list(pool.workloads.items()):
            if due_at(workload, policy) != due_at(workload, old):
                pool.put_workload(key, workload)
    if policy.adopt_listed and not old.adopt_listed:
        for key in sorted(pool.listed_on):
            adopt_if_listed(pool, key)


def _refuse_model_names(pool: Pool, policy: Policy) -> None:
    """A need of `gpu:a100` alone would take GPUs without counting against `gpu`."""
    for name in (*policy.default_resources, *policy.learn):
        if resource_of(name, policy.models):
            raise invalid(f"{quoted(name)} is a model, which has no default size; leave it out")
    if policy.models == pool.policy.models:
        return
    for workload in pool.workloads.values():
        names = (name for name in workload.request.resources if resource_of(name, policy.models))
        if workload.phase != "released" and (name := next(names, "")):
            raise Rejected(
                "in_use",
                f"models: workload {quoted(workload.id)} asks for {quoted(name)}, which would "
                "become the name of a model; release it first",
            )


def pause(pool: Pool, paused: bool) -> None:
    pool.put_state(replace(pool.state, paused=paused, removing=False))
    confirm_config(pool, "pool", pool.name)
