"""`billet console`."""

from urllib.parse import urlsplit

import click

from billet.errors import invalid
from billet_services.cli.errors import command, needs_extra
from billet_services.cli.options import Parsed, listen_options, nats_option, pool_option
from billet_services.cli.output.terminal import say
from billet_services.embedded.web_servers import CONSOLE


def _grafana_url(text: str) -> str:
    try:
        url = urlsplit(text.strip())
        is_plain = url.hostname and url.port != 0 and "@" not in url.netloc
    except ValueError:
        is_plain = False
    if not is_plain or url.scheme not in ("http", "https") or url.query or url.fragment:
        # The text is not echoed, as it may hold a password.
        raise invalid("write it like http://127.0.0.1:3000, with no login and no query")
    return url.geturl().rstrip("/")


@command
@listen_options(CONSOLE.default_port, "There is no login: whoever reaches it can read.")
@click.option(
    "--grafana",
    "grafana_url",
    type=Parsed("url", _grafana_url),
    envvar="BILLET_GRAFANA_URL",
    default="http://127.0.0.1:3000",
    help="Where a browser finds Grafana, for links to traces. "
    "Default: $BILLET_GRAFANA_URL, or http://127.0.0.1:3000.",
)
@pool_option
@nats_option
async def console(host: str, port: int, grafana_url: str, pool: str, nats_url: str | None) -> None:
    """Serve the read-only web console. It opens on --pool, and can show any other."""
    with needs_extra("console", "the console"):
        from billet_services.console.server import serve
    await serve(
        host,
        port,
        pool=pool,
        nats_url=nats_url,
        grafana_url=grafana_url,
        on_listening=lambda url: say(f"ready {url}"),
    )
