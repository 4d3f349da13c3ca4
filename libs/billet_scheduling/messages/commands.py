"""From a wire message to a command, which has lower-case names and exact, checked amounts."""

from msgspec import Struct
from msgspec.structs import replace

from billet import limits, messages
from billet.errors import invalid, too_large
from billet.quantities import Duration, parse_duration, parse_quantity
from billet.subjects import dotted_name
from billet_scheduling.messages import fields, parts
from billet_scheduling.messages.constraints import constraints_of
from billet_scheduling.messages.reports import observation_of
from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.policy import Actions, Policy, RebalancePolicy
from billet_scheduling.model.queue import Queue
from billet_scheduling.model.target import Observation, TargetConfig
from billet_scheduling.model.workload import Request


class ResizeRequest(Struct, frozen=True):
    workload: str
    resources: Amounts


Configuration = (
    Policy
    | messages.PoolPaused
    | messages.PoolRemoved
    | TargetConfig
    | messages.TargetCordoned
    | messages.TargetRemoved
    | messages.TargetFailed
    | Queue
    | messages.QueueRemoved
)
Command = (
    Configuration
    | Request
    | ResizeRequest
    | messages.WorkloadMoveRequested
    | messages.WorkloadDeleted
    | Observation
    | messages.ProvisioningMessage
)


def to_command(message: messages.Message, target: str) -> Command:
    match message:
        case messages.WorkloadRequested():
            return _request(message)
        case messages.CapacityReported():
            return observation_of(message, target)
        case messages.PoolConfigured():
            return _policy(message)
        case messages.TargetConfigured():
            return _target_config(message)
        case messages.QueueConfigured():
            return _queue(message)
        case messages.PoolPaused() | messages.PoolRemoved():
            return message
        case messages.TargetCordoned(drain=True, cordoned=False):
            raise invalid("drain: only a cordoned target can drain; leave out `cordoned: false`")
        case (
            messages.TargetCordoned()
            | messages.TargetRemoved()
            | messages.TargetFailed()
            | messages.QueueRemoved()
        ):
            return replace(message, name=_dotted("name", message.name))
        case messages.WorkloadDeleted():
            fields.name("workload", message.workload)
            return message
        case messages.WorkloadResizeRequested():
            if not message.resources:
                raise invalid("resources: give the new amount of one resource or more")
            size = fields.size("resources", message.resources)
            return ResizeRequest(fields.name("workload", message.workload), size)
        case messages.WorkloadMoveRequested():
            fields.name("workload", message.workload)
            return replace(message, to=None if message.to is None else _dotted("to", message.to))
        case _:
            return _provisioning(message)


def queues_allowed_by(message: messages.Message) -> tuple[str, ...]:
    if not (names := getattr(message, "only_in_queues", ())):
        return ()
    return tuple(_dotted("only_in_queues", name) for name in fields.names("only_in_queues", names))


def _dotted(field: str, name: str) -> str:
    return fields.read(field, dotted_name, name)


def _request(message: messages.WorkloadRequested) -> Request:
    if metadata := message.metadata:
        length = sum(len(text.encode()) for text in (*metadata, *metadata.values()))
        if length > limits.METADATA_BYTES:
            raise too_large(f"metadata: it has {length} bytes; use up to 4 KiB")
        fields.text_map("metadata", metadata)
    running_on, constraints = message.running_on, constraints_of(message)
    size = fields.size("resources", message.resources)
    duration_us = _optional_duration("duration", message.duration)
    if duration_us == 0:
        raise invalid("duration: nothing runs in no time; give a longer one, or leave it out")
    return Request(
        id=fields.name("workload", message.workload),
        resources=parts.size_with_pods(size, constraints.pods, message.pods)
        if message.pods
        else size,
        constraints=constraints,
        gates=fields.names("gates", message.gates) if message.gates else (),
        queue="default" if message.queue == "default" else _dotted("queue", message.queue),
        priority=fields.whole_number("priority", message.priority),
        preemptible=message.preemptible,
        movable=message.preemptible if message.movable is None else message.movable,
        gang=message.gang and _gang(message.gang),
        running_on=None if running_on is None else _dotted("running_on", running_on),
        metadata=metadata,
        duration_us=duration_us,
        wait_timeout_us=_optional_duration("wait_timeout", message.wait_timeout),
    )


def _optional_duration(field: str, stated: Duration | None) -> int | None:
    return None if stated is None else fields.read(field, parse_duration, stated)


def _gang(gang: messages.Gang) -> messages.Gang:
    fields.name("gang.name", gang.name)
    fields.optional_name("gang.together_by", gang.together_by)
    if gang.size > limits.GANG_SIZE:
        raise too_large(f"gang.size: use up to {limits.GANG_SIZE}")
    if gang.size < 1:
        raise invalid("gang.size: use 1 or more")
    return gang


def _policy(message: messages.PoolConfigured) -> Policy:
    def duration(field: str) -> int:
        return fields.read(field, parse_duration, getattr(message, field))

    def duration_or_off(field: str) -> int | None:
        return None if getattr(message, field) in (None, "off") else duration(field)

    if duration_or_off("ready_timeout") == 0:
        raise invalid("ready_timeout: nothing is ready in no time; give a longer one, or `off`")
    return Policy(
        strategy=message.strategy,
        rank_by=fields.names("rank_by", message.rank_by),
        prefer_fewer_guests=message.prefer_fewer_guests,
        fit_against=message.fit_against,
        overcommit=fields.demand("overcommit", message.overcommit),
        default_resources=fields.size("default_resources", message.default_resources),
        learn=fields.names("learn", message.learn),
        actions=fields.read("actions", Actions.of, message.actions, message.strategy),
        in_quota_reclaim=message.in_quota_reclaim,
        on_overdue=message.on_overdue,
        new_targets=message.new_targets,
        max_moves=fields.whole_number("max_moves", message.max_moves, 0),
        report_ttl_us=duration("report_ttl"),
        provision_timeout_us=duration("provision_timeout"),
        lost_after_us=duration("lost_after"),
        retry_after_us=duration("retry_after"),
        probe_timeout_us=duration("probe_timeout"),
        eviction_timeout_us=duration("eviction_timeout"),
        stale_gang_after_us=duration("stale_gang_after"),
        min_runtime_us=duration("min_runtime"),
        starvation_after_us=duration_or_off("starvation_after"),
        models=parts.model_labels(message.models),
        ready_timeout_us=duration_or_off("ready_timeout"),
        ceiling_retry_after_us=duration("ceiling_retry_after"),
        adopt_listed=message.adopt_listed,
        rebalance=None if message.rebalance is None else rebalance_policy(message.rebalance),
        survive_loss_of=fields.optional_name("survive_loss_of", message.survive_loss_of),
    )


def rebalance_policy(stated: messages.Rebalance) -> RebalancePolicy:
    if not 0 <= stated.threshold <= 100:
        raise invalid("rebalance.threshold: give points of load, from 0 to 100, such as 20")
    return RebalancePolicy(
        by=stated.by,
        threshold=float(stated.threshold),
        after_us=fields.read("rebalance.after", parse_duration, stated.after),
        cooldown_us=fields.read("rebalance.cooldown", parse_duration, stated.cooldown),
        max_moves=fields.whole_number("rebalance.max_moves", stated.max_moves, 0),
    )


def _target_config(message: messages.TargetConfigured) -> TargetConfig:
    name = _dotted("name", message.name)
    return TargetConfig(
        name=name,
        shard=fields.optional_name("shard", message.shard) or name,
        labels=fields.labels("labels", message.labels),
        taints=frozenset(fields.names("taints", message.taints)),
        schedulable=message.schedulable,
        probe=message.probe,
        ceiling=fields.supply("ceiling", message.ceiling),
        headroom=fields.demand("headroom", message.headroom),
        overcommit=fields.demand("overcommit", message.overcommit),
    )


def _queue(message: messages.QueueConfigured) -> Queue:
    return Queue(
        name=_dotted("name", message.name),
        parent=None if message.parent is None else _dotted("parent", message.parent),
        priority=fields.whole_number("priority", message.priority),
        weight=fields.read("weight", parse_quantity, message.weight),
        quota=fields.supply("quota", message.quota),
        limit=fields.supply("limit", message.limit),
    )


def _provisioning(message: messages.ProvisioningMessage) -> messages.ProvisioningMessage:
    fields.name("workload", message.workload)
    if isinstance(message, messages.ProbeAnswered):
        return replace(message, target=_dotted("target", message.target))
    if message.attempt is not None:
        fields.whole_number("attempt", message.attempt, 0)
    if not isinstance(message, messages.WorkloadStopped):
        fields.size("resources", message.resources)
    if not isinstance(message, messages.WorkloadProvisioned):
        return message
    fields.optional_name("shard", message.shard)
    if message.devices:
        checked = parts.device_names("devices", message.devices)
        message = replace(message, devices={r: list(names) for r, names in checked.items()})
    if message.target is not None:
        return replace(message, target=_dotted("target", message.target))
    if message.shard is None:
        raise invalid("shard: say where the workload is; give its `shard` or its `target`")
    return message
