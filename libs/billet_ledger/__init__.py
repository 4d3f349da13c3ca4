"""Everything in Postgres: the tables, the pool transaction, the pool cache and the outbox."""
