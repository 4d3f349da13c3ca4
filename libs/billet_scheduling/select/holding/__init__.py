"""Holding room for a starving claim: where, until when, and what others may use meanwhile."""
