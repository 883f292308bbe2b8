"""Runs that only fill the store."""

from contextlib import closing
from typing import TYPE_CHECKING

from kapi2otel.model.entries import Wants
from kapi2otel.model.records import Records
from kapi2otel.pipeline.logs import Inputs
from kapi2otel.pipeline.options import Options, View
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.summary import Summary

if TYPE_CHECKING:
    from kapi2otel.store.database import Store


def _nothing(records: Records) -> None:
    return None


FOR_A_REPORT = View(Wants(only_trouble=True), _nothing)
FOR_A_PAGE = View(FOR_A_REPORT.wants, _nothing, stores_waterfalls=True)
# Lines are read here too, since they say which version served a request.
FOR_A_LISTING = View(Wants(only_trouble=True, unfinished_requests=True), _nothing)


def fill(
    store: "Store", inputs: Inputs, options: Options, view: View[None], summary: Summary
) -> None:
    with closing(Run(inputs, options, view, summary, store=store).outputs()) as outputs:
        for _ in outputs:
            pass
