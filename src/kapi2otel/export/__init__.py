"""Traces and log records out: OTLP over the network, OTLP/JSON files, and SDK objects."""
