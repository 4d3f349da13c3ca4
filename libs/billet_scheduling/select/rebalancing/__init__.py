"""Choosing the next move that mends a broken constraint, or evens out the targets' loads."""
