"""The chain of stages that every command shares."""

from collections.abc import Callable, Iterable

from kapi2otel.model.records import Records

Stage = Callable[[Records], Records]


def run_stages(stages: Iterable[Stage], records: Records) -> Records:
    for stage in stages:
        records = stage(records)
    return records
