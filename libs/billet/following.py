"""An import path of release 0.1, kept for the programs that use it."""

from billet._transport.follower import *  # noqa: F403
