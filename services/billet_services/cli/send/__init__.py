"""The commands that send messages to Billet."""
