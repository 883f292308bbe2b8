"""Tuning Python's garbage collector, in the processes that are kapi2otel's own."""

import gc


def collect_less_often() -> None:
    """Each batch makes many short-lived objects and no cycles, so looking for them is waste."""
    gc.set_threshold(100_000)
