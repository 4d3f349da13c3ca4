"""`failed`, in the stored reports and workloads.

Each new field has a default, so no document changes. An older replica, which would drop the fields,
refuses the database.
"""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
