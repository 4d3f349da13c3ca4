"""Migrators, which make a pool's moves through a fleet's own API."""
