"""The report's conclusion and its limits, in plain words."""

from collections.abc import Iterator
from typing import Any

from kapi2otel.report.words import CAUSE_NAMES, CAUSE_WORDS, counted, duration, percent

WHY_NO_BLOCKS = (
    "From Kubernetes 1.31 the apiserver prints Trace blocks only at -v=2 or higher, so their "
    "absence does not show that it was fast; its audit log can stand in. Earlier releases print "
    "one for each request of 500 ms or more."
)
# A cause below this share is not worth a place in the first sentence.
_NOTABLE = 0.1

Report = dict[str, Any]


def finding(report: Report) -> list[str]:
    sentences = [*_where_the_time_went(report), *_worst_stall(report), *_leases(report)]
    for webhook in report["failing_webhooks"][:3]:
        sentences.append(f"The webhook {webhook['name']} {how_it_failed(webhook)}.")
    return sentences


def how_it_failed(webhook: dict[str, Any]) -> str:
    ways = [
        f"failed {policy} {counted(webhook[f'failed_{policy}'], 'time')} ({effect})"
        for policy, effect in (("open", "it was skipped"), ("closed", "the request was refused"))
        if webhook[f"failed_{policy}"]
    ]
    return " and ".join(ways) or "failed"


def _where_the_time_went(report: Report) -> Iterator[str]:
    counts, causes = report["counts"], report["causes"]
    if not causes:
        scope = " within the filters" if counts["filtered"] else ""
        yield f"The input shows no slow request{scope}."
        return
    requests = counted(counts["requests"], "slow request")
    unknown = next((cause["share"] for cause in causes if cause["cause"] == "unknown"), 0)
    known = [cause for cause in causes if cause["cause"] != "unknown"]
    if counts["without_block"] == counts["requests"]:
        yield (
            f"The cause of {percent(unknown)} of the time is unknown: the input has no Trace "
            "blocks, only the timings of whole requests."
        )
    elif causes[0]["cause"] == "unknown":
        yield f"The cause of {percent(unknown)} of the time is unknown: the log is silent on it."
    if not known:
        yield f"{requests} took {duration(report['total_ms'])} in all."
        return
    notable = known[:1] + [cause for cause in known[1:3] if cause["share"] >= _NOTABLE]
    shares = [f"{percent(cause['share'])} {CAUSE_WORDS[cause['cause']]}" for cause in notable]
    shares[0] = shares[0].replace(" ", " of the time ", 1)
    if known[0] is causes[0] and counts["without_block"] < counts["requests"]:
        yield f"The main cause was {CAUSE_NAMES.get(known[0]['cause'], known[0]['cause'])}."
    listed = shares[0] if len(shares) == 1 else f"{', '.join(shares[:-1])} and {shares[-1]}"
    yield f"{requests} took {duration(report['total_ms'])} in all, {listed}."


def is_one_day(report: Report) -> bool:
    return bool(report["time"]["first"][:10] == report["time"]["last"][:10])


def _when(report: Report, time: str) -> str:
    return f"{time[11:19]} UTC" if is_one_day(report) else f"{time[11:19]} UTC on {time[:10]}"


def _worst_stall(report: Report) -> Iterator[str]:
    if stalls := report["stalls"]:
        worst = max(stalls, key=lambda stall: stall["waited_ms"])
        client, hits = next(iter(worst["clients"].items()))
        whose = "all" if hits >= worst["requests"] else f"{hits:,}"
        number = report["counts"]["stalls"]
        yield (
            f"{'The one stall' if number == 1 else f'The worst of {number:,} stalls'} began at "
            f"{_when(report, worst['start'])} and lasted {duration(worst['length_ms'])}: "
            f"{worst['requests']:,} requests were {CAUSE_WORDS[worst['cause']]}, "
            f"{whose} of them from {client}."
        )


def _leases(report: Report) -> Iterator[str]:
    if leases := report["leases"]:
        worst = leases[0]
        name, took = worst["lease"], duration(worst["max_ms"])
        failed = sum(lease["failed"] for lease in leases)
        if worst["share_of_deadline"] >= 1:
            yield (
                f"A leader election may have been lost: a renewal of {name} took {took} at "
                f"{_when(report, worst['max_at'])}, past the usual 10 s deadline."
            )
        elif failed:
            yield (
                f"{counted(failed, 'slow request')} for a leader-election lease failed, so check "
                f"whether a leader stepped down. The slowest renewal, of {name}, took {took}; "
                "the usual deadline is 10 s."
            )
        else:
            yield (
                "No slow lease renewal reached the usual 10 s deadline for a leader; the slowest, "
                f"of {name}, took {took}."
            )


def caveats(report: Report, *, has_audit_log: bool) -> list[str]:
    counts, time = report["counts"], report["time"]
    presumed = sum(cause["presumed_ms"] for cause in report["causes"])
    notes = {
        "The log holds only requests past the server's threshold (500 ms for most), so these are "
        "not the server's percentiles.": True,
        WHY_NO_BLOCKS: not (counts["requests"] or counts["filtered"] or has_audit_log),
        f"The filters left out {counted(counts['filtered'], 'entry')}.": counts["filtered"],
        f"{duration(presumed)} of the etcd time is presumed: the log does not time some reads and "
        "deletes by themselves.": presumed,
        "Blocks carry no status code, so more requests may have failed than are shown. Add the "
        "audit log to see them.": counts["with_status"]
        < counts["requests"] - counts["outside_a_request"],
        f"{counted(counts['unpaired'], 'storage or webhook block')} could not be paired with a "
        "request. Each counts as one here, so its time may be counted twice.": counts["unpaired"],
        f"Left out: {counted(counts['streams'], 'long-running stream')}.": counts["streams"],
        "The input names no time zone, so its clocks were read as UTC.": time["zone_assumed"],
        "A log names no year, so one was assumed.": time["year_assumed"],
    }
    return [note for note, applies in notes.items() if applies]
