from datetime import datetime
from zoneinfo import ZoneInfo

from support import logs
from support.common import at
from support.entries import dated


def lines(*times):
    return "".join(logs.klog(datetime.fromisoformat(time), "x") for time in times)


def times(entries):
    return [entry.time for entry in entries]


def test_the_first_year_is_the_last_that_is_not_too_late_and_then_rolls_over():
    logged = ["2021-12-31T23:59:59", "2022-01-01T00:00:01"]
    assert times(dated(lines(*logged), not_after="2022-06-01")) == list(map(at, logged))


def test_a_line_without_a_time_takes_its_neighbours():
    entries = dated("first\n" + lines("2024-03-04T10:00") + "[INFO] last\n")
    assert times(entries) == [at("2024-03-04T10:00")] * 3


def test_a_line_that_names_a_zone_applies_to_those_after_it():
    zoned = 'time="2024-03-04T10:00:00+02:00" level=info msg="x"\n'
    assert times(dated(zoned + lines("2024-03-04T10:01")))[1] == at("2024-03-04T08:01")


def test_an_hour_that_comes_twice():
    text = lines("2024-10-27T02:50", "2024-10-27T02:10")
    assert times(dated(text, zone=ZoneInfo("Europe/Berlin"))) == [
        at("2024-10-27T00:50"),
        at("2024-10-27T01:10"),
    ]
