"""The logs that a command's arguments stand for, examined and ready to be read."""

import time
from dataclasses import dataclass, field

from kapi2otel.errors import InputError
from kapi2otel.filters.select import Select
from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.model.places import Source
from kapi2otel.options import Options
from kapi2otel.sources.discovery import Finder, RotatedSet, Watcher
from kapi2otel.sources.inputs import Input
from kapi2otel.survey.copies import Copies
from kapi2otel.survey.examine import examine, unite_copies
from kapi2otel.survey.overlaps import Overlaps, find_overlaps
from kapi2otel.survey.samples import has_audit_events, sampled
from kapi2otel.survey.writers import Findings


@dataclass
class Logs:
    sets: list[RotatedSet]
    findings: list[Findings]
    overlaps: Overlaps
    watcher: Watcher | None = None
    passed_over: list[str] = field(default_factory=list)  # the files that hold no log

    @property
    def files(self) -> list[Input]:
        return [found for rotated in self.sets for found in rotated.inputs]

    def copies(self) -> Copies:
        """Read the files that others are copies of, so that those can be left out."""
        copies = Copies(self.overlaps.better)
        originals = set[str]().union(*self.overlaps.better.values())
        for found in self.files:
            if found.file.name in originals:
                for entries in sampled([found], Source(), bool, in_whole_entries=True):
                    copies.remember(entries)
        return copies


def _examined(sets: list[RotatedSet], options: Options, watcher: Watcher | None = None) -> Logs:
    findings = examine(sets, options)
    overlaps = find_overlaps(sets, [found.source for found in findings])
    unite_copies(findings, overlaps)
    return Logs(sets, findings, overlaps, watcher)


def find_inputs(
    arguments: list[str], options: Options, notify: Notify, *, rereadable: bool = False
) -> Logs:
    finder = Finder(notify)
    logs = _examined(finder.find(arguments, rereadable=rereadable), options)
    logs.passed_over = finder.passed_over
    return logs


def watch_inputs(arguments: list[str], options: Options, notify: Notify) -> Logs:
    watcher = Watcher(arguments, notify)
    sets = watcher.new_sets(known=())
    if not sets:
        text = f"no log in {', '.join(arguments)} yet; waiting for one."
        notify(Notice(Trouble.NOTE, text))
    return _examined(sets, options, watcher)


def text_as_input(text: str, options: Options) -> Logs:
    content = text.encode(errors="backslashreplace")
    found = Input("text", len(content), time.time(), lambda: iter([content] if content else []))
    sets = [RotatedSet("text", Source(), [found])]
    return _examined(sets, options)


def needs_a_first_reading(inputs: Logs, select: Select) -> bool:
    """Tell whether a filter on streaming requests needs what only the whole input shows."""
    needs_it = "version" in select.by_key or select.names_an_object
    if not (needs_it and any(map(has_audit_events, inputs.files))):
        return False
    is_live = inputs.watcher is not None or any(found.live for found in inputs.files)
    if is_live and "version" in select.by_key:
        raise InputError(
            "an audit event does not state its server's version, so --where version needs whole "
            "files, not --follow or a long pipe. --where instance and --since can stand in."
        )
    return not is_live
