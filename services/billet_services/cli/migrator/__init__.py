"""`billet migrator`."""
