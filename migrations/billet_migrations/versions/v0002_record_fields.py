"""New fields in the stored documents. Each has a default, so no row changes.

The revision exists so that an older replica, which would drop the fields, refuses the database.
"""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
