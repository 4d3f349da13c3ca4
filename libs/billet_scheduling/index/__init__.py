"""Data derived from a pool's records, to make deciding quick. Rules read it and never write it."""
