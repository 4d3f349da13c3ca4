"""An import path of release 0.1, kept for the programs that use it."""

from billet.queries.pool import *  # noqa: F403
from billet.queries.reply import *  # noqa: F403
from billet.queries.targets import *  # noqa: F403
from billet.queries.workloads import *  # noqa: F403
