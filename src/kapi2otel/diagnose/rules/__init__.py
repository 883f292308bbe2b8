"""What counts as evidence: tables of messages, and queries of requests."""
