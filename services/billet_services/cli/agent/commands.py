"""`billet agent`: report a Kubernetes cluster or the hosts of a Proxmox cluster."""

import functools
import re
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import click

import billet
from billet import limits
from billet.errors import invalid, quoted
from billet_services.agents.kubernetes.accounting import PRESETS, Scope
from billet_services.agents.kubernetes.node_groups import NodeGroups
from billet_services.agents.kubernetes.objects import Taint
from billet_services.agents.kubernetes.placeholders import Placeholders, Template, owner_of
from billet_services.agents.kubernetes.selector import Selector
from billet_services.agents.snapshot import Amounts
from billet_services.cli.agent.probe_template import read_template
from billet_services.cli.agent.proxmox_options import ProxmoxCluster, proxmox_options
from billet_services.cli.agent.runner import Runner, runner_options
from billet_services.cli.errors import BadInput, as_bad_input, command, needs_extra
from billet_services.cli.options import EXISTING_FILE, TARGET, Parsed, pairs_option

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]{0,316}"
_VALUE = r"[-A-Za-z0-9_.]{0,63}"


def _group_sizes(text: str) -> tuple[str, Amounts]:
    group, _, sizes = text.partition(":")
    parts = [part.strip().partition("=") for part in sizes.split(",")]
    if not group or not all(name and equals for name, equals, _ in parts):
        raise invalid(f"{quoted(text)} is no node size; write it like gpu:cpu=8,memory=30Gi")
    return group, {name: billet.parse_quantity(size, round_up=False) for name, _, size in parts}


def _label_key(text: str) -> str:
    if not re.fullmatch(_KEY, text):
        raise invalid(f"{quoted(text)} is no label's key; write it like example.com/rack")
    return text


def _group_label(text: str) -> tuple[str, str, str]:
    if not (found := re.fullmatch(rf"([^:]+):({_KEY})=({_VALUE})", text)):
        raise invalid(f"{quoted(text)} is no group's label; write it like gpu:model=a100")
    return found[1], found[2], found[3]


def _group_taint(text: str) -> tuple[str, Taint]:
    effects = "NoSchedule|NoExecute|PreferNoSchedule"
    if not (found := re.fullmatch(rf"([^:]+):({_KEY})(?:=({_VALUE}))?(?::({effects}))?", text)):
        raise invalid(f"{quoted(text)} is no group's taint; write it like gpu:dedicated=ml")
    return found[1], Taint(found[2], found[3] or "", found[4] or "NoSchedule")


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise invalid(f"{quoted(text)} is no namespace; use lower-case letters, digits and '-'")
    return text


@command
@click.option("--target", required=True, type=TARGET, help="The cluster's name in Billet.")
@click.option(
    "--kubeconfig",
    envvar="KUBECONFIG",
    metavar="FILE",
    help="Default: $KUBECONFIG, the pod's service account, or ~/.kube/config.",
)
@click.option("--context", metavar="NAME", help="The kubeconfig's context, if not the current one.")
@click.option(
    "--preset",
    type=click.Choice(list(PRESETS)),
    help="Set the selector, the annotation and what is ready, for this kind of cluster.",
)
@click.option(
    "-l",
    "--selector",
    type=Parsed("selector", Selector.parse),
    help="Count only the nodes with these labels, such as role=worker.",
)
@click.option(
    "--annotation",
    metavar="KEY",
    help="Holds a workload's ID on a pod, Job or namespace. Default: billet/workload.",
)
@click.option("--no-usage", is_flag=True, help="Go by requests alone, and ask no metrics API.")
@click.option("--no-nodes", is_flag=True, help="Report totals, and not the room on each node.")
@click.option(
    "--node-label",
    type=Parsed("key", _label_key),
    metavar="KEY",
    multiple=True,
    help="A node label to report, besides the well-known ones and your own. Repeatable.",
)
@click.option("--group-label", metavar="KEY", help="The node label that names a node's group.")
@pairs_option(
    "--group-max",
    metavar="GROUP=NODES",
    meaning="A node group's maximum size, for the ceiling. Repeatable.",
)
@click.option(
    "--group-node",
    type=Parsed("size", _group_sizes),
    metavar="GROUP:SIZE",
    multiple=True,
    help="One node of a group that scales to zero, such as gpu:cpu=8,memory=30Gi. Repeatable.",
)
@click.option(
    "--group-node-label",
    type=Parsed("label", _group_label),
    metavar="GROUP:KEY=VALUE",
    multiple=True,
    help="A label of that group's new nodes, such as gpu:model=a100. Repeatable.",
)
@click.option(
    "--group-node-taint",
    type=Parsed("taint", _group_taint),
    metavar="GROUP:TAINT",
    multiple=True,
    help="A taint of that group's new nodes, such as gpu:dedicated=ml. Repeatable.",
)
@click.option("--probes", is_flag=True, help="Answer probes with placeholder pods.")
@click.option(
    "--probe-namespace",
    type=Parsed("name", _namespace),
    help="Where placeholders go. Default: the context's namespace.",
)
@click.option(
    "--probe-template",
    type=EXISTING_FILE,
    help="A Pod whose labels, tolerations, image and so on every placeholder gets.",
)
@runner_options
async def kubernetes(
    runner: Runner,
    target: str,
    kubeconfig: str | None,
    context: str | None,
    preset: str | None,
    selector: Selector | None,
    annotation: str | None,
    no_usage: bool,
    no_nodes: bool,
    node_label: tuple[str, ...],
    group_label: str | None,
    group_max: dict[str, str],
    group_node: tuple[tuple[str, Amounts], ...],
    group_node_label: tuple[tuple[str, str, str], ...],
    group_node_taint: tuple[tuple[str, Taint], ...],
    probes: bool,
    probe_namespace: str | None,
    probe_template: Path | None,
) -> int:
    """Report one Kubernetes cluster as one target.

    \b
    billet agent kubernetes --target east --dry-run
    billet agent kubernetes --target east --selector role=worker --probes
    """
    with needs_extra("kubernetes", "this agent"):
        from billet_services.agents.kubernetes.api import Api
        from billet_services.agents.kubernetes.collector import Collector
        from billet_services.agents.kubernetes.kubeconfig import find_cluster
        from billet_services.agents.kubernetes.probes import Prober

    if not probes and (probe_namespace or probe_template):
        raise BadInput("--probe-namespace and --probe-template need --probes")
    if probes and runner.once:
        raise BadInput("--probes needs an agent that keeps running; leave out --once")
    if no_nodes and (node_label or group_node_label or group_node_taint):
        raise BadInput("--no-nodes reports no node's labels or taints; leave it out, or them")
    groups = _node_groups(group_label, group_max, group_node, group_node_label, group_node_taint)
    scope = PRESETS[preset] if preset else Scope()
    scope = replace(
        scope,
        selector=selector or scope.selector,
        annotation=annotation or scope.annotation,
        groups=groups,
        usage=not no_usage,
        with_nodes=not no_nodes,
        node_labels=node_label,
        placeholder_owner=owner_of(runner.pool, target),
    )
    if (node_label or group_node_label) and len(scope.named_labels()) > limits.ITEMS:
        raise BadInput(f"a node group has up to {limits.ITEMS} labels; name fewer")
    template = read_template(probe_template) if probe_template else Template()
    with as_bad_input():
        api = Api(find_cluster(kubeconfig, context), timeout_s=runner.timeout_s)
    placeholders = Placeholders(
        scope.placeholder_owner,
        probe_namespace or api.namespace,
        scope.selector,
        template,
        target_labels=runner.labels | {"name": target},
    )
    prober = functools.partial(Prober, api, target, placeholders) if probes else None
    async with aclosing(api):
        return await runner.run("agent-kubernetes", Collector(api, target, scope), prober)


@command
@proxmox_options
@click.option(
    "--ignore-storage",
    metavar="NAME",
    multiple=True,
    help="Do not count this storage. It may be a pattern, such as 'scratch-*'. Repeatable.",
)
@runner_options
async def proxmox(runner: Runner, cluster: ProxmoxCluster, ignore_storage: tuple[str, ...]) -> int:
    """Report each host of a Proxmox VE cluster as a target.

    The API token comes from $BILLET_PROXMOX_TOKEN, or the file in $BILLET_PROXMOX_TOKEN_FILE.

    \b
    export BILLET_PROXMOX_TOKEN='billet@pve!agent=SECRET'
    billet agent proxmox --url https://pve.example.com:8006 --dry-run
    """
    with needs_extra("proxmox", "this agent"):
        from billet_services.agents.proxmox.collector import Collector

        api = cluster.api(runner.timeout_s)
    collector = Collector(
        api,
        cluster.identity,
        ignored_stores=ignore_storage,
        restart_containers=cluster.restart_containers,
    )
    async with aclosing(api):
        return await runner.run("agent-proxmox", collector)


@click.group(commands=[kubernetes, proxmox])
def agent() -> None:
    """Report an existing fleet's capacity and workloads."""


def _node_groups(
    label: str | None,
    most: dict[str, str],
    sizes: Iterable[tuple[str, Amounts]],
    labels: Iterable[tuple[str, str, str]],
    taints: Iterable[tuple[str, Taint]],
) -> NodeGroups:
    """Several flags about one group add up."""
    if bool(label) != bool(most):
        raise BadInput("--group-label and --group-max go together; give both")
    for group, nodes in most.items():
        if not re.fullmatch(r"[0-9]{1,9}", nodes):
            raise BadInput(
                f"--group-max of {quoted(group)} is {quoted(nodes)}; give a whole number"
            )
    size_of: dict[str, Amounts] = {}
    labels_of: dict[str, dict[str, str]] = {}
    taints_of: dict[str, list[Taint]] = {}
    for group, size in sizes:
        size_of.setdefault(group, {}).update(size)
    for group, key, value in labels:
        labels_of.setdefault(group, {})[key] = value
    for group, taint in taints:
        taints_of.setdefault(group, []).append(taint)
    for flag, named in (
        ("--group-node", size_of),
        ("--group-node-label", labels_of),
        ("--group-node-taint", taints_of),
    ):
        if unknown := named.keys() - most.keys():
            raise BadInput(f"{flag} names {quoted(min(unknown))}; give its --group-max too")
    max_nodes = {group: int(nodes) for group, nodes in most.items()}
    return NodeGroups(label or "", max_nodes, size_of, labels_of, taints_of)
