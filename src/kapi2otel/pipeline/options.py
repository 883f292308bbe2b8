"""What a command wants of a run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from kapi2otel.model.entries import Wants
from kapi2otel.model.failures import SeenFailures
from kapi2otel.model.requests import Records
from kapi2otel.options import Options

Product = TypeVar("Product")


@dataclass(frozen=True)
class View(Generic[Product]):
    """What a command wants, and what it makes of each batch. `render` runs in the workers."""

    wants: Wants
    render: Callable[[Records], Product]
    stores_waterfalls: bool = False


@dataclass(frozen=True)
class Plan(Generic[Product]):
    options: Options
    view: View[Product]
    has_store: bool = False

    @cached_property
    def wants(self) -> Wants:
        """Return what the view wants, and what the filters and the store need besides."""
        wants = self.view.wants
        # What --where matches is counted, so that a run with no span can say why.
        needs_all = self.has_store or bool(self.options.select.where)
        return wants._replace(
            fast_requests=wants.fast_requests or needs_all,
            unfinished_requests=wants.unfinished_requests or self.has_store,
            slow_after=self.options.slow_after,
        )

    @cached_property
    def seen_failures(self) -> SeenFailures | None:
        """Each worker has its own."""
        return None if self.options.select.has_filters else SeenFailures()


def as_they_are(records: Records) -> Records:
    return records


def nothing(records: Records) -> None:
    """The product of a run that only fills the store."""
