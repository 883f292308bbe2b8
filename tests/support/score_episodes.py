"""Score the episodes of `kapi2otel report --json` against staged incidents.

Each capture is read three ways: its component logs alone, its audit logs alone, and both. etcd's
own log is left out. An injected episode counts where it is visible in that input. It is found if
a reported one has its kind, overlaps it, is a root cause (unless it is a lost leader), and names
its subject and, where only one replica was hit, just that one. A false root cause is a major
episode that follows no other, matches nothing injected, and overlaps nothing unplanned. `timeouts`
during an injected episode is vague, not false.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SLACK_S = 5
REPLICAS = ("cp-a", "cp-b")
VIEWS = {"log": ["log"], "audit": ["audit"], "both": ["log", "audit"]}
FILES = {"log": "*/kube-*.log.gz", "audit": "*/audit.log.gz"}


@dataclass
class Score:
    visible: int = 0
    found: int = 0
    remarks: list[str] = field(default_factory=list)  # one for each miss or false root cause


def overlap(a: Json, b: Json) -> bool:
    a0, a1, b0, b1 = (
        datetime.fromisoformat(episode[edge]).timestamp()
        for episode in (a, b)
        for edge in ("start", "end")
    )
    return a0 <= b1 + SLACK_S and b0 <= a1 + SLACK_S


def is_visible(true: Json, part: str, release: str) -> bool:
    """Leave out what an audit log shows only by inference. 1.34.3 writes no latency annotations."""
    guess = true["kind"] == "leader_lost" or (true["kind"] == "etcd" and "1.34.3" in release)
    return bool(true["visible"][part]) and not (part == "audit" and guess)


def names_it(reported: Json, true: Json) -> bool:
    if reported["follows"] is not None and true["kind"] != "leader_lost":
        return False
    names = [true["subject"], *true.get("also_named", [])]
    if true["subject"] and not any(name in (reported["subject"] or "") for name in names):
        return False
    if true["kind"] == "restart" or true["reason"] == "link":
        named = {r for r in REPLICAS if any(r in instance for instance in reported["instances"])}
        return named == set(true["instances"])
    return True


def is_false(reported: Json, truth: Json) -> bool:
    if reported["severity"] != "major" or reported["follows"] is not None:
        return False
    kinds = {true["kind"] for true in truth["episodes"] if overlap(reported, true)}
    excused = reported["kind"] in kinds or (reported["kind"] == "timeouts" and bool(kinds))
    return not excused and not any(overlap(reported, other) for other in truth["unplanned"])


def score(report: Callable[..., Json], captures: Iterable[Path]) -> Score:
    total = Score()
    for capture in captures:
        truth = json.loads((capture / "truth.json").read_text())
        for view, parts in VIEWS.items():
            inputs = sorted(path for part in parts for path in capture.glob(FILES[part]))
            reported = report(*inputs)["episodes"]
            place = f"{capture.name} ({view})"
            for true in truth["episodes"]:
                if not any(is_visible(true, part, truth["release"]) for part in parts):
                    continue
                alike = [r for r in reported if r["kind"] == true["kind"] and overlap(r, true)]
                total.visible += 1
                if any(names_it(r, true) for r in alike):
                    total.found += 1
                else:
                    fault = "misnamed" if alike else "missed"
                    total.remarks.append(f"{place}: {fault} {true['kind']} at {true['start']}")
            false = [r for r in reported if is_false(r, truth)]
            total.remarks += [f"{place}: false {r['kind']} at {r['start']}" for r in false]
    return total
