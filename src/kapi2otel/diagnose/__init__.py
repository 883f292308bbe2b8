"""Saying what went wrong: signals, load, and one detector for each kind of episode."""
