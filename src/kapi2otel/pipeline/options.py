"""What a run is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, NamedTuple

from kapi2otel.model import LogRecord, Trace


@dataclass(frozen=True, kw_only=True)
class Options:
    year: int | None = None
    timezone: tzinfo | None = None
    since: int | None = None
    until: int | None = None
    min_duration: int = 0
    id_salt: str = ""
    jobs: int | None = 1  # None to choose by the size of the input


class Rendering(NamedTuple):
    """What to make of each trace and log record; None for a signal that is not wanted.

    These run in worker processes, so they must be module-level functions.
    """

    trace: Callable[[Trace], Any] | None
    record: Callable[[LogRecord], Any] | None
    least_severity: int = 0


def unchanged(item: Any) -> Any:
    return item
