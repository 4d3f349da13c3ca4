"""Choosing targets for a claim. `try_claim` is the entry point. Nothing here writes."""
