"""The first screen: what broke, when, whom it hurt, what changed before, and what to ignore.

The terminal, Markdown and the page all draw this.
"""

from typing import NamedTuple

from kapi2otel.diagnose.changes import Change
from kapi2otel.diagnose.detectors.lives import STARTS
from kapi2otel.diagnose.detectors.restart import upgrade_in
from kapi2otel.diagnose.diagnosis import Diagnosis
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.diagnose.shifts import Shift
from kapi2otel.diagnose.thresholds import BLIP, MANY
from kapi2otel.diagnose.unexplained import Unexplained
from kapi2otel.model import words
from kapi2otel.model.places import CONTROL_PLANE
from kapi2otel.model.units import MINUTE, SECOND, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import TimeRange

_LONGEST_QUOTE = 240
_ROLLOUT_STEP = 15 * MINUTE  # between one replica's restart and the next
_QUIET = (
    "Quiet: the API server answered well{within}, as far as this input shows. "
    "Workloads, nodes and the network were not judged."
)


class Fact(NamedTuple):
    label: str
    text: str
    place: str = ""  # the file and line that show it
    audit_id: str = ""  # of a change


class Story(NamedTuple):
    episode: Episode
    headline: str
    facts: list[Fact]


class Bullet(NamedTuple):
    """A line of a list."""

    when: str
    text: str
    place: str = ""


class Screen(NamedTuple):
    headline: str
    notes: tuple[str, ...]  # what the input cannot show
    stories: list[Story]  # of the incidents, the most harmful first
    # What happened besides. Each has the weightiest first, and none repeats a story.
    changes: list[Change]
    shifts: list[Shift]
    messages: list[Unexplained]
    chronic_title: str
    chronic: list[Episode]
    restarts: list[str]  # a sentence for each clean rollout
    minor: list[Episode]  # the weightiest first


def screen_of(context: Context) -> Screen:
    diagnosis, time = context.diagnosis, context.input.time
    stories = [_story(each, context) for each in diagnosis.incidents]
    others = [each for each in diagnosis.episodes if each.follows is None and not each.is_incident]
    others.sort(key=lambda each: (each.kind != "slower", -each.evidence.count))
    clean = [
        each
        for each in others
        if each.reason == "shutdown" and each.services in ([name] for name in CONTROL_PLANE)
    ]
    chronic = [each for each in others if each.is_chronic]
    shifts = [each for each in diagnosis.shifts if not _is_told(each)]
    shown = [*chronic, *clean, *(each.episode for each in shifts)]
    minor = [each for each in others if each not in shown]
    is_unrelated = stories and not any(_got_worse(each, diagnosis) for each in diagnosis.incidents)
    verdict = diagnosis.verdict
    notes, is_unsure = verdict.notes, verdict.word == "cannot_tell"
    told = {fact.audit_id for story in stories for fact in story.facts if fact.audit_id}
    if context.select.has_window and diagnosis.episodes:
        notes += ("Each episode is counted whole, though a part of it may lie outside the window.",)
    if stories and (context.select.where or context.select.min_duration):
        notes += ("Only requests that pass the filters count as hit, against all those meanwhile.",)
    return Screen(
        headline=stories[0].headline if stories else _headline(context),
        notes=notes,
        stories=stories,
        changes=[
            change
            for change in diagnosis.changes
            if change.audit_id not in told and not any(_is_part_of(each, change) for each in shifts)
        ],
        shifts=shifts,
        messages=[
            each
            for each in diagnosis.unexplained
            if each is not verdict.message and (each.is_notable or (each.can_lead and is_unsure))
        ],
        chronic_title="All the time, and not the cause" if is_unrelated else "All the time",
        chronic=chronic,
        restarts=_rollouts(clean, diagnosis, time),
        minor=minor,
    )


def _headline(context: Context) -> str:
    verdict = context.diagnosis.verdict
    if verdict.message:
        item = message_item(verdict.message, context)
        text = words.shortened(verdict.message.text, _LONGEST_QUOTE)
        return (
            f"Cannot tell. {verdict.message.service} logged this {item.when}, and no rule "
            f"explains it: {text} ({item.place})"
        )
    if verdict.doubt:
        return f"Cannot tell. {verdict.doubt}"
    is_filtered = any(context.select.as_flags().values())
    return _QUIET.format(within=" within the filters" if is_filtered else "")


def _is_told(shift: Shift) -> bool:
    return shift.episode is not None and shift.episode.root().is_incident


def _is_part_of(shift: Shift, change: Change) -> bool:
    is_alike = change.user in shift.users and change.resource in shift.resources
    is_as_large = MANY <= change.count <= 2 * shift.requests
    return is_alike and is_as_large and shift.start - BLIP <= change.time <= shift.end


def change_item(change: Change, context: Context) -> Bullet:
    place = context.short(f"{change.file}:{change.line}")
    return Bullet(clock(change.time, context.input.time), change.text, place)


def shift_item(shift: Shift, context: Context) -> Bullet:
    start, end = (clock(each, context.input.time) for each in (shift.start, shift.end))
    return Bullet(f"{start} to {end}", shift.text, context.short(f"{shift.file}:{shift.line}"))


def message_item(message: Unexplained, context: Context) -> Bullet:
    first, last = (clock(each, context.input.time) for each in (message.first, message.last))
    period = f"from {first} to {'the end' if message.lasts_to_the_end else last}"
    is_at_once = message.last - message.first < SECOND
    when = f"{words.times(message.count)} {f'at {first}' if is_at_once else period}"
    text = f"{message.service}: {words.shortened(message.text, _LONGEST_QUOTE)}"
    return Bullet(when, text, context.short(f"{message.file}:{message.line}"))


def clock(moment: int, time: TimeRange) -> str:
    return time.when(rfc3339(moment)).replace(" UTC", "")


def when(episode: Episode, time: TimeRange) -> str:
    length, start = episode.end - episode.start, clock(episode.start, time)
    if episode.occurrences > 1:
        return f"{words.times(episode.occurrences)} between {start} and {clock(episode.end, time)}"
    return f"for {words.format_length(length)} from {start}" if length >= SECOND else f"at {start}"


def _story(episode: Episode, context: Context) -> Story:
    diagnosis, time = context.diagnosis, context.input.time
    count = len(diagnosis.incidents)
    rank = f" {diagnosis.incidents.index(episode) + 1} of {count}" if count > 1 else ""
    presumed = " (presumed)" if episode.is_presumed else ""
    headline = f"Incident{rank}{presumed}: {when(episode, time)}, {episode.what}. {episode.more}"
    facts = [Fact("Impact", impact) for impact in [impact_of(episode)] if impact]
    if change := episode.trigger:
        facts.append(_change("Began", episode.start, change, None))
    if change := episode.ended_by:
        facts.append(_change("Ended", episode.end, change, episode.trigger))
    elif episode.is_ongoing:
        facts.append(Fact("Ongoing", "It had not ended when the input did."))
    quoted = episode.citations[0]
    why = _new_in(quoted.says, episode)
    if episode.kind == "lease_stopped":
        facts.append(Fact("Renewed", f"last at {clock(quoted.time, time)}", quoted.place))
    elif words.shortened(quoted.says, 200).rstrip(".") in episode.what:
        facts.append(Fact("Logged", f"at {clock(quoted.time, time)}", quoted.place))
    else:
        facts.append(Fact("Why", why, quoted.place))
    if _got_worse(episode, diagnosis):
        facts.append(Fact("Before", "It had milder trouble of this kind all the time: see below."))
    effects = [each for each in diagnosis.episodes if each.follows and each.root() is episode]
    effects.sort(key=lambda each: not each.is_major)
    facts += [Fact("Led to", f"{each.what} ({clock(each.start, time)})") for each in effects[:3]]
    if len(effects) > 3:
        facts.append(Fact("Led to", words.counted(len(effects) - 3, "more episode")))
    facts = [fact._replace(place=context.short(fact.place)) for fact in facts]
    if episode.next:
        facts.append(Fact("Next", context.input.offered(episode.next)))
    return Story(episode, headline.strip(), facts)


def _got_worse(incident: Episode, diagnosis: Diagnosis) -> bool:
    """Tell whether the same webhook, client or the like also has chronic trouble."""
    chronic = {(each.kind, each.subject) for each in diagnosis.episodes if each.is_chronic}
    if incident.kind == "etcd":  # there is only one
        return any(kind == "etcd" for kind, _ in chronic)
    return incident.subject is not None and (incident.kind, incident.subject) in chronic


def _new_in(quote: str, episode: Episode) -> str:
    """Go wraps an error in those of its callers. Begin after those that name the subject."""
    _, named, rest = quote.rpartition(f'"{episode.subject}": ')
    return words.shortened(rest if named else quote, _LONGEST_QUOTE)


def impact_of(episode: Episode) -> str:
    impact = episode.impact
    if impact is None or not (impact.failed or impact.slow):
        return ""
    outcomes = [
        (impact.failed, "failed"),
        (impact.slow, "was slow" if impact.slow == 1 else "were slow"),
    ]
    (number, outcome), *rest = [each for each in outcomes if each[0]]
    # An input with blocks alone does not show the requests that went well.
    of = f" of {impact.of:,}" if impact.of > impact.requests else ""
    text = f"{number:,}{of} {'requests' if of or number > 1 else 'request'} {outcome}"
    text += "".join(f" and {number:,} {outcome}" for number, outcome in rest)
    users = [f"{words.user(user)} {hit:,}" for user, hit in list(impact.users.items())[:3]]
    return f"{text}: {', '.join([*users, '…'] if len(impact.users) > 3 else users)}"


def _change(label: str, moment: int, change: Change, earlier: Change | None) -> Fact:
    target = change.target
    if earlier and change.is_to_the_object_of(earlier):
        is_restored = earlier.verb == "delete" and change.verb == "create"
        target = "it again" if is_restored or earlier.verb == change.verb else "it"
    lead, timing = moment - change.time, "as"
    if seconds := round(abs(lead) / SECOND):
        length = f"{seconds} s" if seconds < 100 else words.format_length(abs(lead))
        timing = f"{length} {'after' if lead > 0 else 'before'}"
    text = f"{timing} {change.who} {change.did} {target}{change.setting}{change.more}"
    return Fact(label, text, f"{change.file}:{change.line}", change.audit_id)


def _rollouts(restarts: list[Episode], diagnosis: Diagnosis, time: TimeRange) -> list[str]:
    sentences = []
    for service in sorted({each.subject or "" for each in restarts}):
        own = [each for each in restarts if each.subject == service]
        rollouts = Intervals(own).chains(_ROLLOUT_STEP)
        for rollout in rollouts if len(rollouts) <= 2 else [sorted(own, key=lambda e: e.start)]:
            names = words.some(sorted({name for each in rollout for name in each.instances}))
            came_back = any(each.evidence.of(*STARTS) for each in rollout)
            text = f"{service} on {names} {'restarted' if came_back else 'stopped'} cleanly "
            text += f"{'from' if len(rollout) > 1 else 'at'} {clock(rollout[0].start, time)}"
            upgrades = [upgrade_in(each.evidence, diagnosis.scene) for each in rollout]
            text += "".join(f", from {old} to {new}" for old, new in [*filter(None, upgrades)][:1])
            sentences.append(text)
    return sentences
