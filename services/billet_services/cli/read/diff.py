"""`billet diff`: how some files differ from a pool's configuration."""

from functools import partial

from billet_services.cli.errors import Exit
from billet_services.cli.files.messages import Entry, read_files
from billet_services.cli.files.pruning import (
    Configuring,
    Removing,
    ask_what_to_prune,
    check_as_configuration,
    check_that_nothing_moves,
)
from billet_services.cli.options import Options, client_command, files_option, prune_option
from billet_services.cli.output.config_changes import print_changes
from billet_services.cli.output.rejections import print_rejections
from billet_services.cli.output.terminal import print_json, warn
from billet_services.cli.output.warnings import print_warnings
from billet_services.formatting import counted

# As for diff and kubectl diff, 1 says that there is a difference, so no failure may exit with it.
_DIFFERENT = 1
_FAILED = Exit.USAGE


@partial(client_command, failed=_FAILED)
@files_option(required=True)
@prune_option
def diff(paths: tuple[str, ...], prune: bool, options: Options) -> object:
    """Show each field of the pool's configuration that `billet apply` would change.

    Values are compared by meaning, so 1Gi equals 1024Mi. Other messages, such as reports and
    requests, are checked but not compared. Nothing is changed.

    The exit code is 0 with no difference and 1 with one. It is 2 or more on any failure, as when
    a message would be rejected.
    """
    entries = read_files(paths, options.pool)
    check_as_configuration(entries, prune=prune)
    if others := [e for e in entries if not isinstance(e.message, Configuring | Removing)]:
        warn(
            f"warning: not compared: {counted(len(others), 'message')} of another kind than "
            f"configuration, from {others[0].where} on; `billet plan` shows what those would do"
        )
    return _compare(entries, prune, options)


async def _compare(entries: list[Entry], prune: bool, options: Options) -> int:
    async with options.connect() as client:
        if prune:
            pruning = await ask_what_to_prune(client, entries)
            await check_that_nothing_moves(client, entries, pruning)
            entries = pruning.around(entries)
        else:
            await client.config()  # An earlier version refuses this. Its plan would list no change.
        plan = await client.plan(entry.document for entry in entries)
    if options.json:
        print_json({"config": plan.config, "rejected": plan.rejected, "warnings": plan.warnings})
    else:
        print_changes(plan.config)
    print_warnings(plan.warnings)
    print_rejections(entries, plan.rejected)
    if plan.rejected:
        return _FAILED
    return _DIFFERENT if plan.config else Exit.OK
