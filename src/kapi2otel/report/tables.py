"""The report's tables, as both the terminal and the page show them."""

from typing import Any, NamedTuple

from kapi2otel.report.finding import how_it_failed, is_one_day
from kapi2otel.report.words import duration, percent


class Cell(NamedTuple):
    text: str
    order: float | str | None = None  # for sorting, where the text will not do
    cause: str = ""


class Table(NamedTuple):
    key: str
    title: str
    note: str
    headings: list[str]  # `>` marks a column of numbers, `*` the one that takes the spare room
    rows: list[list[Cell]]
    hidden: int = 0


def tables(report: dict[str, Any], size: int) -> list[Table]:
    """Return the tables that have rows, each with up to `size` of them."""
    made = [
        _stalls(report, size),
        _ranking(report, "operations", "Operation"),
        _ranking(report, "clients", "Client"),
        _ranking(report, "webhooks", "Webhook"),
        _failing_webhooks(report),
        _leases(report),
        _messages(report),
    ]
    return [
        table._replace(rows=table.rows[:size], hidden=table.hidden + len(table.rows[size:]))
        for table in made
        if table.rows
    ]


def _time(milliseconds: float) -> Cell:
    return Cell(duration(milliseconds), milliseconds)


def _number(number: int) -> Cell:
    return Cell(f"{number:,}" if number else "–", number)


def _clock(report: dict[str, Any], time: str) -> Cell:
    return Cell(time[11:23] if is_one_day(report) else time[5:19].replace("T", " "), time)


def _stalls(report: dict[str, Any], size: int) -> Table:
    worst = sorted(report["stalls"], key=lambda stall: -stall["waited_ms"])[:size]
    rows = [
        [
            _clock(report, stall["start"]),
            _time(stall["length_ms"]),
            Cell(stall["cause"], cause=stall["cause"]),
            _number(stall["requests"]),
            Cell(_who(stall)),
        ]
        for stall in sorted(worst, key=lambda stall: stall["start"])
    ]
    headings = ["Start (UTC)", ">Length", "Cause", ">Requests", "*Who was hit"]
    note = "Requests that waited for the same thing at the same time."
    return Table("stalls", "Stalls", note, headings, rows, report["counts"]["stalls"] - len(rows))


def _who(stall: dict[str, Any]) -> str:
    named = list(stall["clients"].items())[:3]
    text = ", ".join(f"{client.partition('/')[0]} ×{number:,}" for client, number in named)
    return text + (", …" if len(stall["clients"]) > len(named) else "")


def _ranking(report: dict[str, Any], key: str, heading: str) -> Table:
    rows = [
        [
            Cell(row["name"]),
            *map(_number, (row["count"], row["failed"])),
            *map(_time, (row["total_ms"], row["median_ms"], row["max_ms"])),
            Cell(row["cause"], cause=row["cause"]),
        ]
        for row in report[key]
    ]
    headings = [f"*{heading}", ">Count", ">Failed", ">Total", ">Median", ">Max", "Cause"]
    if key == "webhooks":
        note = "A call that failed leaves no end in the log; its time is an upper bound."
        return Table(key, "Slow webhooks", note, headings[:-1], [row[:-1] for row in rows])
    return Table(key, f"{heading}s by total time", "", headings, rows)


def _failing_webhooks(report: dict[str, Any]) -> Table:
    rows = [[Cell(row["name"]), Cell(how_it_failed(row))] for row in report["failing_webhooks"]]
    return Table("failing-webhooks", "Failing webhooks", "", ["Webhook", "*Outcome"], rows)


def _leases(report: dict[str, Any]) -> Table:
    rows = [
        [
            Cell(row["lease"]),
            Cell(row["client"].partition("/")[0]),
            *map(_number, (row["count"], row["failed"])),
            _time(row["max_ms"]),
            Cell(percent(row["share_of_deadline"]), row["share_of_deadline"]),
        ]
        for row in report["leases"]
    ]
    headings = ["*Lease", "Client", ">Slow", ">Failed", ">Longest", ">Of 10 s"]
    note = "A leader that cannot renew for 10 s, the usual deadline, steps down."
    return Table("leases", "Leader-election leases", note, headings, rows)


def _messages(report: dict[str, Any]) -> Table:
    rows = [
        [
            _number(row["count"]),
            Cell(row["severity"]),
            Cell(row["pattern" if row["count"] > 1 else "example"]),
        ]
        for row in report["messages"]
    ]
    return Table(
        "messages", "Repeated warnings and errors", "", [">Count", "Level", "*Message"], rows
    )
