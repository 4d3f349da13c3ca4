"""Choosing targets for a claim. `attempt.try_claim` is the entry point. Nothing here writes."""
