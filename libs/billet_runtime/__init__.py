"""What surrounds the rules in a service: settings, NATS, the writer, telemetry and health."""
