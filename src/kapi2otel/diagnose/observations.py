"""All that the diagnosis needs of the records. Workers make it in parts, which are then added."""

from collections import Counter
from dataclasses import dataclass, field

from kapi2otel.diagnose.load import Load, hit_of
from kapi2otel.diagnose.spells import SpellLog
from kapi2otel.diagnose.symptoms import note_log, note_request
from kapi2otel.model.records import Cause, Records
from kapi2otel.model.units import NEVER


@dataclass
class Instance:
    """One process whose log was read: a replica, a member of etcd or another component."""

    service: str
    name: str
    files: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)
    first: int = NEVER
    last: int = 0
    slow_requests: int = 0
    failed_blocks: int = 0  # of requests that the load does not count
    blocks: int = 0
    incomplete_blocks: int = 0
    slow_time: Counter[Cause] = field(default_factory=Counter)

    def absorb(self, other: "Instance") -> None:
        self.files |= other.files
        self.versions |= other.versions
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.slow_requests += other.slow_requests
        self.failed_blocks += other.failed_blocks
        self.blocks += other.blocks
        self.incomplete_blocks += other.incomplete_blocks
        self.slow_time.update(other.slow_time)


@dataclass
class Observations:
    spells: SpellLog = field(default_factory=SpellLog)
    load: Load = field(default_factory=Load)
    instances: dict[tuple[str, str], Instance] = field(default_factory=dict)

    def instance(self, service: str, name: str) -> Instance:
        if (service, name) not in self.instances:
            self.instances[service, name] = Instance(service, name)
        return self.instances[service, name]

    def absorb(self, other: "Observations") -> None:
        for spell in other.spells:
            self.spells.add(spell)
        self.load.absorb(other.load)
        for key, instance in other.instances.items():
            self.instance(*key).absorb(instance)


def observe(records: Records) -> Observations:
    seen = Observations()
    for source, file, first, last in records.stints:
        versions = {source.version} - {""}
        stint = Instance(source.service, source.instance, {file}, versions, first, last)
        seen.instance(source.service, source.instance).absorb(stint)
    for log in records.logs:
        if log.signal:
            note_log(log, seen.spells)
    hits = {source: list(some) for source, some in records.hits.items()}
    for request in records.requests:
        note_request(request, seen.spells)
        if request.is_logged_whole:
            hits.setdefault(request.source, []).append(hit_of(request))
        if request.is_slow:
            instance = seen.instance(request.source.service, request.source.instance)
            instance.slow_requests += 1
            instance.failed_blocks += bool(request.error) and not request.is_logged_whole
            instance.blocks += request.has_block
            instance.incomplete_blocks += bool(request.incomplete_blocks)
            instance.slow_time.update(request.shares)
    for source, some in hits.items():
        if some:
            seen.load.count(source.instance, some)
    return seen
