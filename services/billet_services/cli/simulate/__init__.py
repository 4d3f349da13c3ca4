"""`billet simulate`: reading traces and setups, and reporting what became of the jobs."""
