"""`billet config`: a pool's configuration, as a file."""

import click

from billet_services.cli.options import Options, client_command
from billet_services.cli.output.terminal import print_json
from billet_services.cli.output.yaml_text import as_documents


@client_command
async def config(options: Options) -> None:
    """Print the pool's policy, configured targets and queues, as `billet apply` takes them.

    Defaults are left out. So are cordons, drains and the pause, which are no configuration.
    --json prints one message a line.

    \b
      billet config > pool.yaml
    """
    async with options.connect() as client:
        messages = (await client.config()).messages
    if options.json:
        for message in messages:
            print_json(message)
    else:
        click.echo(as_documents(messages), nl=False)
