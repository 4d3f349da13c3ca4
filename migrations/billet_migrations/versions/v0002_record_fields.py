"""When each pool was last written, and new fields in the stored documents.

Each field has a default, so no document changes. An older replica, which would drop the fields,
refuses the database.
"""

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.execute("ALTER TABLE pools ADD COLUMN written_at bigint NOT NULL DEFAULT '0'")
    # `seq` follows the clock and never falls, so this also finds a clock that fell earlier.
    op.execute("UPDATE pools SET written_at = seq")
