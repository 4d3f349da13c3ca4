"""What to do about a workload in trouble. `status`, `show` and the events all say the same."""

IF_LOST = (
    "If it is gone for good, release it. To have it placed again, send workload.stopped. "
    "If it still runs, check its target's agent"
)
IF_OVERDUE = (
    "Check that its provisioner runs, and that the agent knows it by this ID. "
    "If it will never exist, release it"
)
IF_LISTED_TWICE = "Remove the copy that should not be there, or give it an ID of its own"
