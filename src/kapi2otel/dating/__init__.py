"""The year and zone of each entry. No I/O and no clock."""
