"""`billet cordon`, `uncordon`, `pause` and `resume`."""

from collections.abc import Mapping

import click

import billet
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output.terminal import print_json, say

_targets = click.argument("targets", metavar="TARGET...", type=TARGET, nargs=-1, required=True)


@client_command
@_targets
async def cordon(targets: tuple[str, ...], options: Options) -> None:
    """Place nothing new on a target. What is there stays, and a drain stops."""
    messages = {name: billet.TargetCordoned(name=name) for name in targets}
    await _send(options, messages, "is cordoned")


@client_command
@_targets
async def uncordon(targets: tuple[str, ...], options: Options) -> None:
    """Let a target take workloads again, and end its drain."""
    messages = {name: billet.TargetCordoned(name=name, cordoned=False) for name in targets}
    await _send(options, messages, "is no longer cordoned")


@client_command
async def pause(options: Options) -> None:
    """Stop placing, probing and evicting in a pool. It still takes in every fact."""
    await _send(options, {f"pool {options.pool}": billet.PoolPaused()}, "is paused")


@client_command
async def resume(options: Options) -> None:
    """Let a paused pool place again."""
    await _send(options, {f"pool {options.pool}": billet.PoolPaused(paused=False)}, "is resumed")


async def _send(options: Options, messages: Mapping[str, billet.Message], outcome: str) -> None:
    async with options.connect() as client:
        for name, message in messages.items():
            answer = await client.send(message)
            if options.json:
                print_json(answer)
            else:
                say(f"{name} {outcome}")
