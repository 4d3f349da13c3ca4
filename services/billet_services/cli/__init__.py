"""The `billet` command. A command's module is imported only when it is needed."""

from importlib import import_module

import click

# Command name to `module:attribute`, in the order that `--help` lists them.
COMMANDS = {
    "up": "operate.up:up",
    "demo": "operate.demo:demo",
    "apply": "send.apply:apply",
    "diff": "read.diff:diff",
    "config": "read.config:config",
    "place": "send.place:place",
    "release": "send.place:release",
    "resize": "send.resize_and_move:resize",
    "move": "send.resize_and_move:move",
    "report": "send.report:report",
    "status": "read.status:status",
    "targets": "read.targets:targets",
    "workloads": "read.workloads:workloads",
    "show": "read.show:show",
    "history": "read.history:history",
    "usage": "read.usage:usage",
    "forecast": "read.forecast:forecast",
    "queues": "read.queues:queues",
    "events": "read.events:events",
    "explain": "read.explain:explain",
    "plan": "read.plan:plan",
    "simulate": "simulate.command:simulate",
    "cordon": "send.cordon_and_pause:cordon",
    "uncordon": "send.cordon_and_pause:uncordon",
    "drain": "send.drain:drain",
    "rebalance": "send.rebalance:rebalance",
    "failover": "send.failover:failover",
    "pause": "send.cordon_and_pause:pause",
    "resume": "send.cordon_and_pause:resume",
    "remove-pool": "send.remove_pool:remove_pool",
    "agent": "agent.commands:agent",
    "provisioner": "provisioner.command:provisioner",
    "dispatcher": "dispatcher:dispatcher",
    "migrator": "migrator.commands:migrator",
    "api": "operate.api:api",
    "token": "operate.tokens:token",
    "console": "operate.console:console",
    "run": "operate.run_and_migrate:run",
    "migrate": "operate.run_and_migrate:migrate",
    "doctor": "operate.doctor:doctor",
    "recover": "operate.doctor:recover",
}

# The options that may also stand before a command's name, and how many words each takes.
_SHARED = {"--pool": 2, "--nats": 2, "--timeout": 2, "--json": 1}


class LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Read `billet --pool a targets` as `billet targets --pool a`."""
        command: click.Command = self
        names: list[str] = []
        shared: list[str] = []
        while args and isinstance(command, click.Group):
            option, equals, _ = args[0].partition("=")
            if option in _SHARED:
                words = 1 if equals else _SHARED[option]
                shared, args = shared + args[:words], args[words:]
            elif inner := command.get_command(ctx, args[0]):
                command, names, args = inner, [*names, args[0]], args[1:]
            else:
                break
        if isinstance(command, click.Group):
            shared = []  # So that click reports the missing command, and not these options.
        return super().parse_args(ctx, names + shared + args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, _, attribute = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), attribute)
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="billet")
def main() -> None:
    """Billet decides where things run.

    Start one with `billet up`. The options --pool, --nats, --json and --timeout may stand before
    or after a command that takes them; `billet COMMAND --help` lists the rest.
    """
