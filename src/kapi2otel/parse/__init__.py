"""Entries in; blocks, log records and requests out. No I/O and no clock."""
