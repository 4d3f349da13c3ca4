"""`billet cordon`, `uncordon`, `pause` and `resume`."""

import click

import billet
from billet_services.cli.options import TARGET, Options, client_command
from billet_services.cli.output.terminal import print_json, say

_targets = click.argument("targets", metavar="TARGET...", type=TARGET, nargs=-1, required=True)


@client_command
@_targets
async def cordon(targets: tuple[str, ...], options: Options) -> None:
    """Place nothing new on a target. What is there stays, and a drain stops."""
    await _send(
        options,
        {f"{name} is cordoned": billet.TargetCordoned(name=name) for name in targets},
    )


@client_command
@_targets
async def uncordon(targets: tuple[str, ...], options: Options) -> None:
    """Let a target take workloads again, and end its drain."""
    await _send(
        options,
        {
            f"{name} is no longer cordoned": billet.TargetCordoned(name=name, cordoned=False)
            for name in targets
        },
    )


@client_command
async def pause(options: Options) -> None:
    """Stop placing, probing and evicting in a pool. It still takes in every fact."""
    await _send(options, {f"pool {options.pool} is paused": billet.PoolPaused()})


@client_command
async def resume(options: Options) -> None:
    """Let a paused pool place again."""
    await _send(options, {f"pool {options.pool} is resumed": billet.PoolPaused(paused=False)})


async def _send(options: Options, by_outcome: dict[str, billet.Message]) -> None:
    async with options.connect() as client:
        for outcome, message in by_outcome.items():
            answer = await client.send(message)
            if options.json:
                print_json(answer)
            else:
                say(outcome)
