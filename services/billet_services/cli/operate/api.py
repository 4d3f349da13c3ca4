"""`billet api`."""

from typing import Any

import click
import uvloop

from billet_services.cli.errors import command, needs_extra
from billet_services.cli.operate.tokens import tokens_option
from billet_services.cli.options import EXISTING_FILE, listen_options, nats_option, timeout_option
from billet_services.cli.output.terminal import say
from billet_services.embedded.web_servers import API


@command
@listen_options(API.default_port, "Any but loopback needs --tokens or --no-tokens.")
@tokens_option(required=False)
@click.option(
    "--no-tokens", is_flag=True, help="Let whoever reaches the address do everything, in any pool."
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    help="Without tokens, a name besides localhost by which it may be reached. Repeatable.",
)
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve HTTPS, with this certificate.")
@click.option("--tls-key", type=EXISTING_FILE, help="The certificate's key.")
@nats_option
@timeout_option
def api(timeout_s: float, **given: Any) -> None:
    """Serve the HTTP API, which /openapi.json describes."""
    if given["tokens"] and given["no_tokens"]:
        raise click.UsageError("--no-tokens contradicts --tokens, or $BILLET_API_TOKENS_FILE")
    if given["tls_key"] and not given["tls_cert"]:
        raise click.UsageError("--tls-key needs its certificate; give --tls-cert")
    with needs_extra("api", "the HTTP API"):
        from billet_services.api.server import Settings, serve
    settings = Settings(timeout_s=timeout_s or None, **given)
    uvloop.run(serve(settings, on_listening=lambda url: say(f"ready {url}")))
