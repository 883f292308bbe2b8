"""The verdict: an incident, quiet, or why the input does not clear the cluster."""

from typing import Literal, NamedTuple

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.citations import cite
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet, Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.unexplained import Unexplained
from kapi2otel.filters.select import Select
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROLLERS, ETCD, SERVES_THE_API
from kapi2otel.model.routes import minor_version
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted
from kapi2otel.store.schema import literal

_LAST_WITH_BLOCKS_BY_DEFAULT = 30
_FETCH_AUDIT_LOG = (
    "Give the audit log as well (--audit-log-path, or your provider's audit export), or run "
    "kube-apiserver with -v=2 so that it prints slow requests."
)
_OF_ONE_RELEASE = (*SERVES_THE_API, *CONTROLLERS)
_SHOWN = f"""
SELECT count(*) FILTER (has_block AND is_slow), count(*) FILTER (incomplete_blocks > 0 AND is_slow),
    count(*) FILTER (is_audited), count(*) FILTER (is_audited AND verb IN ('get', 'list')),
    (SELECT count(*) FROM selected),
    (SELECT list(DISTINCT version) FROM activity WHERE service IN {literal(_OF_ONE_RELEASE)})
FROM ended
"""
_ENOUGH_TO_MISS_READS = 50


class Verdict(NamedTuple):
    word: Literal["incident", "quiet", "cannot_tell"]
    doubt: str = ""  # why it cannot tell
    notes: tuple[str, ...] = ()  # what the input cannot show, and what to fetch
    message: Unexplained | None = None  # that leads, in place of a doubt


class _Lack(NamedTuple):
    clause: str
    remedy: str

    @property
    def alone(self) -> str:
        return f"{self.clause[0].upper()}{self.clause[1:]}."


class Given(NamedTuple):
    """What the input holds."""

    blocks: int
    incomplete_blocks: int
    audit_events: int
    audited_reads: int
    selected: int
    versions: list[str]
    has_server_log: bool
    has_etcd_log: bool

    @classmethod
    def of(cls, scene: Scene) -> "Given":
        *counts, versions = scene.store.all(_SHOWN)[0]
        started = scene.of(Kind.STARTED).where(lambda each: each.service in _OF_ONE_RELEASE)
        versions = [*(versions or ()), *started.names("version")]
        services = {each.service for each in scene.coverage.instances if each.lines}
        logs = not services.isdisjoint(SERVES_THE_API), ETCD in services
        return cls._make([*(count or 0 for count in counts), [*filter(None, versions)], *logs])

    def missing_logs(self) -> list[str]:
        wanted = {
            "the apiserver's log at -v=2": self.blocks,
            "the audit log": self.audit_events,
            "etcd's log": self.has_etcd_log,
        }
        return [name for name, is_given in wanted.items() if not is_given]


def verdict_on(
    episodes: list[Episode], messages: list[Unexplained], scene: Scene, select: Select
) -> Verdict:
    given = Given.of(scene)
    notes = _blind_spots(given, scene)
    if any(episode.is_incident for episode in episodes):
        return Verdict("incident", notes=notes)
    if message := next((each for each in messages if each.is_a_doubt), None):
        return Verdict("cannot_tell", notes=notes, message=message)
    doubt = _unexplained(episodes, scene, select, given) or _unweighed(episodes, scene)
    if not doubt and (lack := _too_little(scene, given)):
        if message := next((each for each in messages if each.can_lead), None):
            return Verdict("cannot_tell", notes=(f"{lack.alone} {lack.remedy}",), message=message)
        seen = "No major failure was logged" if episodes else "No failure was recognised"
        doubt = f"{seen}, but {lack.clause}.", lack.remedy
    if _is_all_filtered(scene, select, given):
        doubt = "The filters left all of the input out.", ""
    if doubt:
        return Verdict("cannot_tell", doubt[0], tuple(filter(None, doubt[1:])))
    return Verdict("quiet", notes=notes)


def _blind_spots(given: Given, scene: Scene) -> tuple[str, ...]:
    if given.audit_events >= _ENOUGH_TO_MISS_READS and not given.audited_reads:
        return ("The audit log has no reads, so it cannot show a heavy client or a slow read.",)
    if scene.servers and not given.audit_events:
        missing = (
            "what was changed" if scene.coverage.shows_requests else "fast requests or changes"
        )
        return (f"There is no audit log here, so the input does not show {missing}.",)
    return ()


def _unweighed(episodes: list[Episode], scene: Scene) -> tuple[str, str] | None:
    """Steady 401s with no reason may be one forgotten client's, or everyone's."""
    if scene.coverage.shows_requests:
        return None
    for each in episodes:
        if each.is_chronic and each.evidence.of(Kind.UNAUTHENTICATED, reason="token_invalid"):
            return (
                f"All through the input, {each.what}. The log does not say whose, or why.",
                "Give the audit log as well: it names the clients, and shows who was served.",
            )
    return None


def _unexplained(
    episodes: list[Episode], scene: Scene, select: Select, given: Given
) -> tuple[str, str] | None:
    """Find requests that were slow or failed in numbers, and that no episode accounts for."""
    known = EvidenceSet.union(each.evidence.requests for each in episodes if each.is_chronic)
    new = Intervals(each for each in episodes if not each.is_chronic)
    long_waits = scene.of(Kind.SLOW).of(is_long=True)
    for evidence, least, what in (
        (long_waits, 3, "took 2 s or more"),
        (scene.of(Kind.FAILED), 5, "failed"),
    ):
        unusual = separate([evidence] if evidence else [], scene).new
        for burst in (
            scene.above_noise(unusual).during(select.since, select.until).bursts(10 * SECOND)
        ):
            is_explained = known.during(burst.start, burst.end).of(Kind.COSTLY_LIST) or any(
                each.evidence.during(burst.start, burst.end) or each.occurrences == 1
                for each in new.overlapping(burst.start, burst.end)
            )
            if scene.is_many(burst, least) and not is_explained and not scene.is_start_up(burst):
                missing = given.missing_logs()
                worst = max(burst.items, key=lambda each: each.longest)
                quoted = cite([worst], scene.store)[worst]
                return (
                    f"From {words.moment(burst.start)[:19]} UTC, {counted(burst.count, 'request')} "
                    f"{what}, and no rule says why. One was {quoted.says} ({quoted.place}).",
                    f"Give {words.listed(missing)} as well." if missing else "",
                )
    return None


def _too_little(scene: Scene, given: Given) -> _Lack | None:
    if not scene.servers:
        remedy = "Give those as well: a component that is frozen logs nothing."
        return _Lack("there is no apiserver's log or audit log here", remedy)
    if scene.coverage.shows_requests:
        return None
    if 2 * given.incomplete_blocks > given.blocks:
        return _Lack("this is an excerpt: most of its blocks are cut short", "Give the whole log.")
    minors = list(map(minor_version, given.versions))
    if given.blocks or (
        minors and all(0 < each <= _LAST_WITH_BLOCKS_BY_DEFAULT for each in minors)
    ):
        return None
    return _Lack("this input does not show requests, slow or fast", _FETCH_AUDIT_LOG)


def _is_all_filtered(scene: Scene, select: Select, given: Given) -> bool:
    instances = scene.coverage.instances
    touched = [
        each for each in instances if each.first <= select.until and each.last >= select.since
    ]
    has_lines = scene.store.value("SELECT count(*) FROM activity")
    has_nothing = select.where and not (given.selected or has_lines)
    return bool(has_nothing or (select.has_window and not touched))
