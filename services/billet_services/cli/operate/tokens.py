"""`billet token`: the bearer tokens of the HTTP API."""

import secrets
from pathlib import Path
from typing import get_args

import click
from msgspec import UNSET, to_builtins

from billet import BilletError, subjects
from billet_services.api.tokens import (
    EVERY_POOL,
    Grant,
    Role,
    changing_grants,
    hash_of,
    new_token,
    read_grants,
)
from billet_services.cli.errors import BadInput, as_bad_input, command
from billet_services.cli.options import TARGET, Decorator, Parsed, json_option
from billet_services.cli.output.tables import print_table
from billet_services.cli.output.terminal import print_json, say, warn

_NAME = Parsed("name", subjects.dotted_name)
_POOLS = Parsed("pool", lambda text: text if text == EVERY_POOL else subjects.pool_name(text))


def tokens_option(*, required: bool) -> Decorator:
    return click.option(
        "--tokens",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        envvar="BILLET_API_TOKENS_FILE",
        required=required,
        help="The file of the tokens' hashes. Default: $BILLET_API_TOKENS_FILE.",
    )


@command
@click.argument("name", type=_NAME, required=False)
@click.option("--role", type=click.Choice(get_args(Role)), required=True, help="What it may do.")
@click.option(
    "--pool",
    "pools",
    type=_POOLS,
    multiple=True,
    envvar="BILLET_POOL",
    default=[subjects.DEFAULT_POOL],
    help="A pool that it may use, or '*' for all. Repeatable. Default: $BILLET_POOL, or `default`.",
)
@click.option(
    "--queue",
    "queues",
    type=_NAME,
    multiple=True,
    help="Confine a viewer or a requester to the workloads of this queue. Repeatable.",
)
@click.option(
    "--target",
    "targets",
    type=TARGET,
    multiple=True,
    help="Confine an agent to this target. Repeatable.",
)
@tokens_option(required=True)
@json_option
def create(
    name: str | None,
    role: Role,
    pools: tuple[str, ...],
    queues: tuple[str, ...],
    targets: tuple[str, ...],
    tokens: Path,
    as_json: bool,
) -> None:
    """Make a token, and print it. Only its hash is stored, so it cannot be shown again."""
    secret = new_token()
    grant = Grant(
        name=name or f"{role}-{secrets.token_hex(3)}",
        role=role,
        pools=list(pools),
        queues=list(queues) or UNSET,
        targets=list(targets) or UNSET,
        sha256=hash_of(secret),
    )
    with as_bad_input():
        grant.check()
    with changing_grants(tokens) as grants:
        if any(other.name == grant.name for other in grants):
            raise BadInput(
                f"{tokens} has a token named {grant.name}; revoke it, or use another name"
            )
        grants.append(grant)
    if as_json:
        print_json(to_builtins(grant) | {"token": secret})
    else:
        say(secret)
        warn(f"Added {grant.name} to {tokens}. The token is shown only this once.")


@command
@tokens_option(required=True)
@json_option
def list_tokens(tokens: Path, as_json: bool) -> None:
    """List the tokens, by name."""
    grants = read_grants(tokens)
    if as_json:
        print_json(grants)
    elif not grants:
        say(f"{tokens} has no token, so the API refuses everyone")
    else:
        rows = (
            [one.name, one.role, *(",".join(n or ()) for n in (one.pools, one.queues, one.targets))]
            for one in grants
        )
        print_table(["NAME", "ROLE", "POOLS", "QUEUES", "TARGETS"], rows)


@command
@click.argument("name")
@tokens_option(required=True)
def revoke(name: str, tokens: Path) -> None:
    """Remove the token of this name. A running API refuses it from its next request."""
    with changing_grants(tokens) as grants:
        if (grant := next((one for one in grants if one.name == name.lower()), None)) is None:
            # The name is not echoed, as it may be a token given by mistake.
            raise BilletError(f"{tokens} has no token of that name; see `billet token list`")
        grants.remove(grant)
    say(f"revoked {grant.name}")


token = click.Group(
    "token",
    {"create": create, "list": list_tokens, "revoke": revoke},
    help="Create, list and revoke the tokens of the HTTP API.",
)
