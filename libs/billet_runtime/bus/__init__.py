"""The services on NATS: their streams, pulling messages in, and relaying events out."""
