"""How the client and the services use NATS. Nothing in here is public."""
