"""Devices, nodes, pods and models in the stored documents.

Each new field has a default, so no document changes. An older replica, which would drop the fields,
refuses the database.
"""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
