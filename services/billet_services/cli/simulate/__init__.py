"""`billet simulate`: reading traces and setups, and telling what became of the jobs."""
