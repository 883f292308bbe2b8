"""What the user asked of a run."""

from dataclasses import dataclass, field
from datetime import tzinfo

from kapi2otel.filters.redact import Redact
from kapi2otel.filters.select import Select
from kapi2otel.model.units import SLOW


@dataclass(frozen=True, kw_only=True)
class Options:
    year: int | None = None
    timezone: tzinfo | None = None
    id_salt: str = ""
    jobs: int | None = 1  # None to choose by the size of the input
    select: Select = field(default_factory=Select)
    slow_after: int = SLOW
    redact: Redact | None = None
