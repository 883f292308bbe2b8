"""The view `traffic`, and the clock by which a user's habits are measured.

A stream is one user's requests with one verb, resource and outcome.
"""

from typing import NamedTuple

from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

_PROGRAMS = ("kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet", "k3s")
_USERS = ("system:node:", "system:kube-", "system:apiserver")
PROGRAM = "split_part(client, '/', 1)"
# A controller has an account of its own, and so goes by its program.
BY_KUBERNETES = " OR ".join(
    [f"{PROGRAM} IN {literal(_PROGRAMS)}", *(f"user ^@ {literal(user)}" for user in _USERS)]
)
OUTCOME = "CASE WHEN status >= 400 THEN status ELSE 0 END"
STREAM = f"hash(actor, verb, resource, subresource, {OUTCOME})"
# The same failure, whoever gets it. Many users may each get too few of them to stand out.
POOL = "CASE WHEN status >= 400 THEN hash(verb, resource, subresource, status) END"
SUCCEEDED = "coalesce(status, 200) < 400 AND NOT is_dry_run"

_VIEW = f"""
CREATE TEMP VIEW traffic AS
SELECT *, {OUTCOME} AS outcome, {STREAM} AS stream, {POOL} AS pool,
    ({BY_KUBERNETES}) AS by_kubernetes
FROM ended WHERE is_logged_whole AND resource <> ''
"""
_PERIOD = "SELECT min(start), max(start) FROM traffic WHERE NOT is_stream"
_TICKS = """
CREATE TEMP TABLE ticks AS
SELECT bin, row_number() OVER (ORDER BY bin) - 1 AS tick
FROM (SELECT DISTINCT start // {width} AS bin FROM traffic WHERE NOT is_stream)
"""
_WANTED, _NARROWEST, _WIDEST = 720, 2 * SECOND, MINUTE


class Ticks(NamedTuple):
    """Equal steps of time. One with no request at all is left out, so that a gap is no silence."""

    width: int
    starts: list[int]
    last: int  # the start of the last request

    @property
    def total(self) -> int:
        return len(self.starts)

    def end_of(self, tick: int) -> int:
        return min(self.starts[tick] + self.width - 1, self.last)


def create_traffic(store: Store) -> Ticks:
    store.run(_VIEW)
    ((first, last),) = store.all(_PERIOD)
    width = min(max(_NARROWEST, (last - first) // _WANTED if first else 0), _WIDEST)
    store.run(_TICKS.format(width=width))
    starts = [bin * width for (bin,) in store.all("SELECT bin FROM ticks ORDER BY bin")]
    return Ticks(width, starts, last or 0)
