"""`billet agent`, which reports an existing fleet."""
