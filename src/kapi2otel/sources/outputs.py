"""Telling a file that may be written over from one that may not."""

import os
from contextlib import suppress

from kapi2otel.errors import InputError
from kapi2otel.sources import archives, names
from kapi2otel.sources.discovery import is_own_output, why_not_a_log
from kapi2otel.sources.inputs import open_path


def is_a_log(path: str) -> bool:
    """Tell whether a file holds a log, or may, going by its content and then by its name."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False
    with suppress(InputError):
        found = open_path(path)
        head = next(found.peek(), b"")
        if is_own_output(head):
            return False
        if archives.is_archive(head) or why_not_a_log(found, head, named=True) is None:
            return True
    return names.rotation(path)[0].endswith(".log")
