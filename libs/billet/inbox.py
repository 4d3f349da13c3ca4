"""An import path of release 0.1, kept for the programs that use it."""

from billet._transport.inbox import *  # noqa: F403
