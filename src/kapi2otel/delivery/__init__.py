"""Endpoints, transports, retries, output files and the state file."""
