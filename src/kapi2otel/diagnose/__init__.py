"""Saying what went wrong: rules find evidence, and detectors make episodes of it."""
