"""`billet dispatcher`: runs the Jobs of a Kubernetes cluster where and when Billet says.

    Job on the hub ──► workload.requested ──► workload.placed ──► a copy on that member
          ▲                                                              │
          └───────────────────────── its status ◄────────────────────────┘

Watches and Billet's events only update what is known. `steps.next_step` picks one step from that,
and `dispatcher.py` takes it. So a restart or an outage needs no handling of its own. `members.py`
says why a Job never runs twice.
"""
