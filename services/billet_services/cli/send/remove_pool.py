"""`billet remove-pool`."""

import dataclasses

import click
from click.core import ParameterSource

import billet
from billet_services.cli.errors import BadInput
from billet_services.cli.optional_query import optional_query
from billet_services.cli.options import POOL, Options, client_command
from billet_services.cli.output.terminal import is_at_a_terminal, print_json, say


@client_command
@click.argument("name", type=POOL, required=False)
@click.option("--force", is_flag=True, help="Remove it even if workloads hold targets.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before a forced removal.")
def remove_pool(name: str | None, force: bool, yes: bool, options: Options) -> object:
    """Delete a pool, with its policy, targets, queues, workloads and history.

    It is refused while a workload holds a target, unless it is forced. Every workload is released,
    and nothing on the targets is destroyed. Stop the pool's agents first, because a later report
    or message makes a new, empty pool.
    """
    # $BILLET_POOL and the default are too easy to overlook for something that cannot be undone.
    source = click.get_current_context().get_parameter_source("pool")
    names = {name, options.pool if source is ParameterSource.COMMANDLINE else None} - {None}
    if len(names) != 1:
        raise BadInput("name the one pool to remove, as in `billet remove-pool NAME`")
    options = dataclasses.replace(options, pool=name or options.pool)
    if force and not yes:
        _confirm(options.pool)
    return _remove(options, force=force)


def _confirm(pool: str) -> None:
    if not is_at_a_terminal():
        raise BadInput("--force asks before it removes a pool, and there is no terminal; add --yes")
    question = f"Remove pool {pool}, and forget its workloads even if they are running?"
    click.confirm(question, abort=True, err=True)


async def _remove(options: Options, *, force: bool) -> None:
    async with options.connect() as client:
        is_unknown = await _is_unknown(client, options.pool)
        answer = await client.remove_pool(force=force)
    if options.json:
        print_json(answer)
    elif is_unknown:
        say(f"there is no pool {options.pool} to remove; check its name")
    else:
        say(f"pool {options.pool} is removed")


async def _is_unknown(client: billet.Client, pool: str) -> bool:
    async with optional_query():
        return pool not in await client.pools()
    return False
