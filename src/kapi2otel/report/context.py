"""What every analysis is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from kapi2otel.diagnose.diagnosis import Diagnosis
from kapi2otel.diagnose.thresholds import FELT_SHARE, LONG
from kapi2otel.filters.select import Select
from kapi2otel.report.model import Fetched, Field, InputFacts
from kapi2otel.store.database import Store
from kapi2otel.store.views import ENTRIES

_SLOW = f"""
SELECT count(*) FILTER (is_slow),
    count(*) FILTER (is_slow AND duration >= {LONG} AND id NOT IN (SELECT id FROM hit)), count(*)
FROM requests
"""


@dataclass(frozen=True)
class Context:
    store: Store
    diagnosis: Diagnosis
    input: InputFacts
    select: Select
    rows: int  # that a table may have

    @cached_property
    def _folder(self) -> str:
        files = self.store.all(f"SELECT min(file), max(file) FROM {ENTRIES}")[0]
        first, last = ((name or "").split("/")[:-1] for name in files)
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        return "".join(f"{name}/" for name, _ in shared)

    def fetch(self, fields: Sequence[Field], source: str, most: int | None = None) -> Fetched:
        """`source` is what follows FROM, with its grouping and its order."""
        cells = ", ".join(
            f'{each.sql} AS "{each.key}"' if each.sql else f'"{each.key}"' for each in fields
        )
        found = self.store.all(
            f"SELECT count(*) OVER (), {cells} FROM {source} LIMIT {most or self.rows}"
        )
        rows = [
            {each.key: each.from_store(value) for each, value in zip(fields, values, strict=True)}
            for _, *values in found
        ]
        return Fetched(fields, rows, found[0][0] if found else 0)

    def short(self, place: str) -> str:
        """Leave out the folder that holds all of the input."""
        return place.removeprefix(self._folder)

    def has_incident(self, *kinds: str) -> bool:
        """Tell whether an incident, or what follows from one, is of one of these kinds."""
        episodes = self.diagnosis.episodes
        return any(each.kind in kinds and each.root().is_incident for each in episodes)

    @cached_property
    def is_about_slowness(self) -> bool:
        """Tell whether slow requests are the story. A few short ones among many are not."""
        if incidents := self.diagnosis.incidents:
            impact = incidents[0].impact
            return impact is not None and 4 * impact.slow > impact.failed
        ((slow, long, requests),) = self.store.all(_SLOW)
        return bool(slow and (long or slow >= FELT_SHARE * requests or self.select.has_filters))
