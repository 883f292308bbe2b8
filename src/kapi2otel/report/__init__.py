"""Traces and log records in; findings and waterfalls out."""
