"""What the page's chart draws: episodes and the load."""

from typing import Any

from kapi2otel.diagnose.episode import Episode
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS, SECOND
from kapi2otel.report.context import Context
from kapi2otel.store.schema import literal

_MOST_LANES = 8
_MOST_STEPS = 90_000  # a day, by the second
_MOST_BANDS = 200  # of one episode
_LOAD = """
SELECT start // {step} AS step, count(*),
    count(*) FILTER (id IN (SELECT id FROM hit WHERE {incidents}))
FROM on_page WHERE has_ended GROUP BY step ORDER BY step
"""
_LANES = f"""
SELECT instance FROM requests WHERE is_slow GROUP BY instance
ORDER BY count(*) DESC, instance LIMIT {_MOST_LANES}
"""


def chart_of(context: Context) -> dict[str, Any]:
    diagnosis = context.diagnosis
    new = [each for each in diagnosis.episodes if not each.is_chronic]
    return {
        "first": context.input.time.first,
        "last": context.input.time.last,
        "lanes": sorted(printable(name) for (name,) in context.store.all(_LANES)),
        "incidents": [each.id for each in diagnosis.incidents],
        "chronic": [each.id for each in diagnosis.episodes if each.is_chronic],
        "episodes": list(map(_episode, new)),
        "load": _load(context),
    }


def _episode(episode: Episode) -> dict[str, Any]:
    bands = [(episode.start, episode.end)]
    if episode.occurrences > 1:
        gap = max(10 * SECOND, (episode.end - episode.start) // _MOST_BANDS)
        bands = [(burst.start, burst.end) for burst in episode.evidence.bursts(gap)]
    return {
        "id": episode.id,
        "root": episode.root().id,
        "title": printable(episode.title),
        "bands": [(start // MS, end // MS) for start, end in bands],
        "changes": [each.time // MS for each in (episode.trigger, episode.ended_by) if each],
    }


def _load(context: Context) -> dict[str, Any]:
    """Return three numbers for each step that has requests: steps since the last, all, and hit."""
    store, step = context.store, SECOND
    while store.value(f"SELECT count(DISTINCT start // {step}) FROM requests") > _MOST_STEPS:
        step *= 2
    incidents = f"episode IN {literal([each.id for each in context.diagnosis.incidents])}"
    numbers, previous = [], 0
    for index, requests, hit in store.each(_LOAD.format(step=step, incidents=incidents)):
        numbers += [index - previous, requests, hit]
        previous = index
    what = "requests" if context.diagnosis.scene.coverage.shows_requests else "slow requests"
    return {"what": what, "step": step // MS, "numbers": numbers}
