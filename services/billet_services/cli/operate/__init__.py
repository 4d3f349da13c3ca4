"""The commands that start, migrate and check Billet itself."""
