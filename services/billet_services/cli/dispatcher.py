"""`billet dispatcher`: run Kubernetes Jobs where and when Billet says."""

import os
from contextlib import AsyncExitStack, aclosing

import click

import billet
from billet import limits, subjects
from billet.errors import quoted
from billet_runtime.telemetry import logs
from billet_services.cli.errors import BadInput, as_bad_input, command, needs_extra
from billet_services.cli.long_running import until_a_signal
from billet_services.cli.options import (
    SECONDS,
    TARGET,
    call_timeout_option,
    nats_option,
    pairs,
    pool_option,
)


def _members(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> object:
    # A target's name ignores case, and a context's does not.
    parts = (pair.partition("=") for pair in given)
    members = pairs(context, option, tuple(name.lower() + eq + rest for name, eq, rest in parts))
    if len(members) > limits.ITEMS:
        raise click.BadParameter(f"a dispatcher has up to {limits.ITEMS} members")
    for name, kube_context in members.items():
        try:
            subjects.dotted_name(name)
        except billet.Rejected as error:
            raise click.BadParameter(str(error)) from None
        if not kube_context:
            raise click.BadParameter(f"{quoted(name)} has no context; write it like {name}=CONTEXT")
    return members


@command
@click.option(
    "--hub",
    metavar="CONTEXT",
    help="The cluster on which Jobs are created. Default: the pod's own, or the current context.",
)
@click.option(
    "--member",
    "members",
    metavar="TARGET=CONTEXT",
    multiple=True,
    callback=_members,
    help="A cluster that runs Jobs, by its agent's --target. Repeatable. "
    "With none, Jobs run on the hub.",
)
@click.option(
    "--lost-member",
    "lost",
    type=TARGET,
    multiple=True,
    help="A former member that is really down, so that its Jobs may start elsewhere. Repeatable.",
)
@click.option(
    "--target",
    type=TARGET,
    help="With no --member: the hub's own target, if the pool has others.",
)
@click.option(
    "--kubeconfig",
    envvar="KUBECONFIG",
    metavar="FILE",
    help="Default: $KUBECONFIG, or ~/.kube/config.",
)
@click.option(
    "--keep-complete",
    "keep_complete_s",
    type=SECONDS,
    default="0s",
    show_default=True,
    help="How long a complete Job's copy, and so its logs, stay on the member.",
)
@click.option(
    "--keep-failed",
    "keep_failed_s",
    type=SECONDS,
    default="24h",
    show_default=True,
    help="The same, for a failed Job.",
)
@click.option(
    "--lease",
    "lease_s",
    type=SECONDS,
    default="15s",
    show_default=True,
    help="How long this dispatcher may be silent before one that stands by takes over.",
)
@call_timeout_option("How long any one call may take, to a cluster or to Billet.")
@pool_option
@nats_option
async def dispatcher(
    hub: str | None,
    members: dict[str, str],
    lost: tuple[str, ...],
    target: str | None,
    kubeconfig: str | None,
    keep_complete_s: float,
    keep_failed_s: float,
    lease_s: float,
    timeout_s: float,
    pool: str,
    nats_url: str | None,
) -> None:
    """Run Kubernetes Jobs where and when Billet says.

    It takes the hub's Jobs that have `spec.managedBy: billet.dev/dispatcher`, and runs each as a
    copy on one member. With no --member, it resumes in place the Jobs that are created suspended.
    A Job's queue is its namespace's label billet/queue.

    Each cluster that runs Jobs also needs `billet agent kubernetes`. A second dispatcher stands by.

    \b
    billet dispatcher --hub hub --member east=east-admin --member west=west-admin
    billet dispatcher
    """
    with needs_extra("kubernetes", "the dispatcher"):
        from billet_services.agents.kubernetes.api import Api
        from billet_services.agents.kubernetes.kubeconfig import find_cluster
        from billet_services.dispatcher.dispatcher import Dispatcher
        from billet_services.dispatcher.hub import identify
        from billet_services.dispatcher.lease import Lease
        from billet_services.dispatcher.members import Fleet

    if not 1 <= lease_s <= 3600:
        raise BadInput("--lease must be from 1s to 1h, such as 15s")
    if members and target:
        raise BadInput("--target is for one cluster; with --member, leave it out")
    if both := members.keys() & set(lost):
        raise BadInput(f"{min(both)} is given as --member and as --lost-member; keep one")
    if lost and not members:
        raise BadInput("--lost-member needs another --member, on which its Jobs can run")
    # In a pod, the kubeconfig has the members, and the hub is the pod's own cluster.
    hub_file = None if hub is None and "KUBERNETES_SERVICE_HOST" in os.environ else kubeconfig
    running: Dispatcher | None = None

    async with AsyncExitStack() as stack:

        async def api_of(file: str | None, context: str | None, flag: str) -> Api:
            with as_bad_input():
                cluster = find_cluster(file, context, flag)
                api = Api(cluster, timeout_s=timeout_s, caller="dispatcher")
            return await stack.enter_async_context(aclosing(api))

        hub_api = await api_of(hub_file, hub, "--hub")
        apis = {name: await api_of(kubeconfig, it, "--member") for name, it in members.items()}
        fleet = Fleet(apis, lost, keep_complete_s, keep_failed_s)
        lease = Lease(hub_api, lease_s)
        stack.push_async_callback(lease.give_up)

        async def work() -> None:
            nonlocal running
            hub_id = await identify(hub_api)
            async with billet.connect(
                nats_url,
                pool=pool,
                name="billet-dispatcher",
                timeout_s=timeout_s,
                wait_for_server=True,
            ) as client:
                running = Dispatcher(
                    client, hub_api, hub_id, lease, fleet, [target] if target else []
                )
                await running.run()

        logs.set_up("dispatcher")
        await until_a_signal(work(), lambda: running is not None and running.is_ready)
