"""The sentences that the CLI and the console share, so that both say the same."""
