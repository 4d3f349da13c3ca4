"""Reported sizes, resizes, bundles, shared resources and their policies in the stored documents.

Each new field has a default, so no document changes. An older replica, which would drop the fields,
refuses the database.
"""

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    pass
