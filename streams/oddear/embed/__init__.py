"""Windows into vectors."""
