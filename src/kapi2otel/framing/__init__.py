"""Envelopes, prefixes, exports and continuation lines: text in, entries out."""
