"""The commands that read a pool, and change nothing."""
