"""Data derived from a pool's records, to make deciding quick. Rules only read it."""
