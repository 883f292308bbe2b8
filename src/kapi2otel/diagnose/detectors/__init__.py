"""One module for each kind of episode that is more than a row of kinds.py."""
