"""`billet provisioner`, which creates and stops workloads by running a user's scripts."""
