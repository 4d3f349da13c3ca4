"""What the console and the HTTP API share: listening, the Host check, and the way to NATS."""
