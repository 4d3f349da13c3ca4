"""An import path of release 0.1, kept for the programs that use it."""

from billet._transport.event_consumers import *  # noqa: F403
