"""`billet plan`: what would happen, with nothing written."""

import math
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar, cast, get_args

import click
import msgspec

from billet import queries
from billet.messages import PoolConfigured, Strategy
from billet.questions import Questions
from billet_runtime.rule_threads import RuleThreads
from billet_services.cli.errors import Exit
from billet_services.cli.files.messages import Entry, read_files
from billet_services.cli.files.pruning import Pruning, ask_what_to_prune, check_as_configuration
from billet_services.cli.options import (
    TARGET,
    Options,
    client_command,
    constraint_options,
    files_option,
    pod_options,
    prune_option,
    resources_option,
    with_pods,
)
from billet_services.cli.output.rejections import print_rejections
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.warnings import print_warnings
from billet_services.cli.read import plan_output
from billet_services.cli.read.fill_output import print_fill

Reply = TypeVar("Reply")


@client_command
@files_option(required=False)
@prune_option
@click.option("--offline", is_flag=True, help="Use no server: start from an empty pool.")
@click.option("--compare", is_flag=True, help="Plan the file with each strategy, side by side.")
@click.option(
    "--without",
    metavar="TARGET",
    type=TARGET,
    multiple=True,
    help="Would its workloads fit on the rest? With --fill, how many more after them? Repeatable.",
)
@click.option("--check", is_flag=True, help="With --without, exit with 4 if the answer is no.")
@click.option("--fill", is_flag=True, help="How many more fit? The next options describe one.")
@resources_option
@constraint_options
@pod_options
@click.option("--queue", help="Count this queue's quota and limit.")
@click.option("--preemptible", is_flag=True, help="It may pass the queue's quota.")
@click.option("--all", "show_all", is_flag=True, help="List every change, workload and target.")
def plan(
    paths: tuple[str, ...],
    prune: bool,
    offline: bool,
    compare: bool,
    without: tuple[str, ...],
    check: bool,
    fill: bool,
    show_all: bool,
    options: Options,
    **shape: Any,
) -> object:
    """Show what would happen, by the live rules, and change nothing.

    A file is what `billet apply` takes. With --fill or --without, it is taken to have been applied
    first. The exit code is 1 if a message would be rejected; a waiting workload is no failure,
    except under --check.

    \b
      billet plan -f burst.yaml
      billet plan --fill -r cpu=8 -r memory=32Gi
      billet plan --fill --pods 4 -r nvidia.com/gpu=8
      billet plan --without pve-1 --without pve-2 --check
      billet plan --fill -r memory=32Gi --without pve-1
      billet plan --offline -f fleet.yaml --compare
    """
    if compare and (without or fill):
        raise click.UsageError("--compare plans a file alone; leave out --without and --fill")
    if check and fill:
        raise click.UsageError("--check checks the answer of --without alone; leave out --fill")
    if check and not without:
        raise click.UsageError("--check checks the answer of --without; give --without TARGET")
    if not fill and any(value not in (None, False, (), {}) for value in shape.values()):
        raise click.UsageError("a size, a queue or constraints describe what to --fill with")
    if not paths and (offline or not (fill or without)):
        raise click.UsageError("give -f FILE" + ("" if offline else ", --fill or --without TARGET"))
    if prune and (offline or not paths):
        raise click.UsageError("--prune compares files with a live pool; give -f, and no --offline")
    shape = with_pods(**shape)
    stated = read_files(paths, options.pool)
    if prune:
        check_as_configuration(stated, prune=True)

    async def ask() -> Exit:
        reply: queries.Plan | queries.Fill
        async with nullcontext(_Offline(options.pool)) if offline else options.connect() as pool:
            pruning = await ask_what_to_prune(pool, stated) if prune else Pruning()
            entries = pruning.around(stated)
            messages = [entry.document for entry in entries]
            if compare:
                plans = {s: await pool.plan(messages, strategy=s) for s in get_args(Strategy)}
                _print_comparison(plans, entries, options)
                print_warnings(plans["spread"].warnings)
                return _print_rejections(
                    entries, [refusal for one in plans.values() for refusal in one.rejected]
                )
            if fill:
                reply = await pool.fill(**shape, without=without, after=messages)
            elif without:
                reply = await pool.without(*without, after=messages)
            else:
                reply = await pool.plan(messages)
        if options.json:
            print_json(reply)
        elif isinstance(reply, queries.Fill):
            print_fill(reply, shape.get("pods", []), without)
        else:
            plan_output.print_plan(reply, show_all=show_all)
        print_warnings(reply.warnings)
        is_no = check and isinstance(reply, queries.Without) and not reply.fits
        return _print_rejections(entries, reply.rejected) or (Exit.NOT_PLACED if is_no else Exit.OK)

    return ask()


def _print_comparison(
    plans: dict[str, queries.Plan], entries: list[Entry], options: Options
) -> None:
    if not options.json:
        plan_output.print_comparison(plans)
        return
    # The top-level fields are those of the plan that would be printed without --compare.
    strategy = plans["spread"].before.strategy
    rejected = {refusal.index for refusal in plans["spread"].rejected}
    for index, entry in enumerate(entries):
        if isinstance(entry.message, PoolConfigured) and index not in rejected:
            strategy = entry.message.strategy
    own = plans.get(strategy, plans["spread"])
    print_json(msgspec.structs.asdict(own) | {"strategies": plans})


def _print_rejections(entries: list[Entry], rejected: list[queries.Refusal]) -> Exit:
    print_rejections(entries, rejected)
    return Exit.FAILED if rejected else Exit.OK


class _Offline(Questions):
    """Answers each "what if" from an empty pool, in this process."""

    def __init__(self, pool: str) -> None:
        self.pool = pool

    async def query(self, name: str, request: Any, reply_type: type[Reply]) -> Reply:
        # The rules load NumPy, which every other use of this command can do without.
        from billet_scheduling.model.time import to_microseconds
        from billet_scheduling.state.pool import Pool
        from billet_scheduling.views import fill, plan, without

        pool = Pool(self.pool)
        pool.begin(to_microseconds(datetime.now(UTC)))
        rules: dict[str, Any] = {
            "plan": plan.plan,
            "without": without.without,
            "fill": fill.fill_after,
        }
        # In a thread, since Ctrl-C cancels the task, and a dry run would never notice that.
        rule = partial(rules[name], pool, request)
        return cast(Reply, await RuleThreads().run(rule, limit_s=math.inf))
