from support import logs
from support.common import MS, SECOND, at, records_of, write

from kapi2otel.filters.select import Select
from kapi2otel.filters.shift import TimeShift
from kapi2otel.model.counts import LeftOut

START = at("2024-03-04T10:00")


def records(folder):
    text = "".join(
        logs.klog(logs.after(n), f"line {n}") + logs.get(n, logs.after(n), 600 + n * 100)
        for n in range(3)
    )
    return records_of(write(folder, text))


def test_select_keeps_what_overlaps_the_window_and_counts_the_rest(tmp_path):
    select, kept = Select(since=START + 1500 * MS, min_duration=750 * MS), records(tmp_path)
    select.mark(kept)
    select.drop(kept)
    assert [request.duration for request in kept.requests] == [800 * MS]
    assert [log.body for log in kept.logs] == ["line 2"]
    assert (kept.counts[LeftOut.OUTSIDE_THE_WINDOW], kept.counts[LeftOut.TOO_SHORT]) == (2, 2)


def test_shift_moves_everything_and_keeps_the_true_time(tmp_path):
    TimeShift.by(5 * SECOND)(moved := records(tmp_path))
    request, log = moved.requests[0], moved.logs[0]
    assert request.start == request.trace.spans[1].start == log.time == START + 5 * SECOND
    assert at(log.attributes["kapi2otel.original_time"]) == START
