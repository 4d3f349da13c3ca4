"""Answers to "what is there", "why" and "what if", by the live rules. None changes its pool."""
