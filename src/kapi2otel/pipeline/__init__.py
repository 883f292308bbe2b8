"""The wiring of the other packages, and the worker processes."""
