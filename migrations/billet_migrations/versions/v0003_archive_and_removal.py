"""Released workloads stay out of memory and expire by a setting, and a pool can be removed."""

from alembic import op

revision = "0003"
down_revision = "0002"

# Postgres's JSON operators refuse a whole document if any text in it has a NUL.
READABLE = r"replace(document::text, '\u0000', '\u0001')::json"
IS_LISTED = """EXISTS (
    SELECT FROM listings WHERE (pool, workload) = (workloads.pool, workloads.workload))"""
STATEMENTS = f"""
ALTER TABLE pools
    ADD archived_workloads bigint NOT NULL DEFAULT '0',
    ADD removed boolean NOT NULL DEFAULT false,
    ADD removed_at bigint;
COMMENT ON COLUMN pools.removed_at IS 'When a pool of this name was last removed';
ALTER TABLE workloads ADD archived boolean NOT NULL DEFAULT false, ADD kept_since bigint;
COMMENT ON COLUMN workloads.kept_since IS 'When the retention of a released workload began';

UPDATE workloads SET due_at = NULL, archived = NOT {IS_LISTED},
    kept_since = coalesce(({READABLE} ->> 'since')::bigint, 0)
WHERE phase = 'released';
UPDATE workloads SET document = ('{{"still_listed": true,' || substr(document::text, 2))::json
WHERE phase = 'released' AND NOT archived;
CREATE INDEX workloads_kept ON workloads (pool, kept_since) WHERE kept_since IS NOT NULL;
UPDATE pools SET archived_workloads = (
    SELECT count(*) FROM workloads WHERE pool = pools.pool AND archived);

-- Placement may not have acted yet on a release that lifts a restraint.
WITH documents AS (
    SELECT pool, {READABLE} AS document FROM workloads WHERE pool IN (
        SELECT pool FROM workloads WHERE strpos(document::text, '"restraint"') > 0)),
restrained AS (
    SELECT pool, coalesce(document -> 'request' ->> 'queue', 'default') AS queue,
        coalesce(max((document ->> 'released_seq')::bigint), 0) AS seq
    FROM documents GROUP BY 1, 2 HAVING count(document -> 'restraint') > 0),
noted AS (SELECT pool, json_object_agg(queue, seq) AS last_release FROM restrained GROUP BY pool)
UPDATE pools
SET state = ('{{"last_release": ' || last_release || ',' || substr(state::text, 2))::json
FROM noted WHERE noted.pool = pools.pool
"""


def upgrade() -> None:
    for statement in STATEMENTS.split(";"):
        op.get_bind().exec_driver_sql(statement)
