"""Blocks and requests in; span trees out. No I/O and no clock."""
