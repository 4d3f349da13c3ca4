"""The rows of a trace that are not jobs to replay."""

import re
from collections import Counter
from dataclasses import replace

from billet_services.cli.simulate import slurm
from billet_services.cli.simulate.columns import Columns
from billet_services.cli.simulate.tables import Table
from billet_services.formatting import counted

_NO_TIME = ("", "none", "unknown", "null", "n/a", "na", "nan", "nat", "-")
_STATES_OF_NO_RUN = ("pending", "cancel")


def only_jobs_that_ran(table: Table, columns: Columns) -> Table:
    """The table then says how many rows were left out, and why."""
    named = {name: at for at, name in enumerate(columns.names)} | columns.roles
    id_at = named.get("jobid", named.get("id"))
    ids = set() if id_at is None else {row[id_at] for _, row in table.rows}
    # The columns that show whether a job ran.
    checked = {name: at for name, at in named.items() if name in ("state", "alloctres")}
    checked |= {r: at for r, at in columns.roles.items() if r in ("duration", "start", "end")}
    rows, steps, others = [], 0, Counter[str]()
    for line, row in table.rows:
        if id_at is not None and slurm.is_step(row[id_at], ids):
            steps += 1
        elif why := _why_left_out({name: row[at].lower() for name, at in checked.items()}):
            others[why] += 1
        else:
            rows.append((line, row))
    told = [counted(steps, "job step")] if steps else []
    told += (f"{count:,} that {why}" for why, count in others.items())
    return replace(table, rows=rows, left_out=(*told, *table.left_out))


def _why_left_out(job: dict[str, str]) -> str | None:
    """Taking no time is not enough to be left out: a job may fail in its first second."""
    has_no_start = job.get("start") in _NO_TIME
    if "duration" in job:
        took_no_time = not re.search("[1-9]", job["duration"])
    else:
        took_no_time = has_no_start or job["start"] == job["end"]
    was_given_nothing = job.get("alloctres") == ""
    if took_no_time and (
        has_no_start or was_given_nothing or job.get("state", "").startswith(_STATES_OF_NO_RUN)
    ):
        return "never started"
    return "had not ended" if job.get("end") in _NO_TIME else None
