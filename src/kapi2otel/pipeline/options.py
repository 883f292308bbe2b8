"""What a run is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Generic, TypeVar

from kapi2otel.model.entries import FastRequests, Wants
from kapi2otel.model.records import Records
from kapi2otel.model.units import SLOW
from kapi2otel.stages.chain import Stage
from kapi2otel.stages.divide import divide
from kapi2otel.stages.mask import mask
from kapi2otel.stages.redact import Redact
from kapi2otel.stages.select import Select
from kapi2otel.stages.shift import Shift

Product = TypeVar("Product")


@dataclass(frozen=True, kw_only=True)
class Options:
    year: int | None = None
    timezone: tzinfo | None = None
    id_salt: str = ""
    jobs: int | None = 1  # None to choose by the size of the input
    select: Select = field(default_factory=Select)
    slow_after: int = SLOW
    redact: Redact | None = None
    shift: Shift | None = None

    def stages(self) -> list[Stage]:
        chain: list[Stage | None] = [self.select, mask, self.redact, self.shift, divide]
        return [stage for stage in chain if stage]


@dataclass(frozen=True)
class View(Generic[Product]):
    """What a command wants, and what it makes of each batch. `render` runs in the workers."""

    wants: Wants
    render: Callable[[Records], Product]


@dataclass(frozen=True)
class Plan(Generic[Product]):
    options: Options
    view: View[Product]
    is_told_twice: bool = False  # the inputs have both access lines and audit events

    @cached_property
    def wants(self) -> Wants:
        """Return what the view wants, and what the stages need besides."""
        options, wants = self.options, self.view.wants
        fast = wants.fast_requests
        if fast is not FastRequests.DROPPED:
            if self.is_told_twice:
                fast = FastRequests.JOINED
            elif options.select.needs_whole_requests or options.redact:
                fast = FastRequests.KEPT
        return wants._replace(
            fast_requests=fast, every_time=options.select.has_window, slow_after=options.slow_after
        )


def as_they_are(records: Records) -> Records:
    return records
