"""The records of a pool, and the codes and units that they use.

The records are stored as JSON, so their field names are part of the database's format and cannot
change. Times are microseconds since the Unix epoch.
"""
