"""Answers to "what is there", "why" and "what if", given by the same rules that place workloads."""
