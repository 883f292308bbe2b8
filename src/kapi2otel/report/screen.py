"""The first screen: what broke, when, whom it hurt, what changed before, and what to ignore.

The terminal, Markdown and the page all draw this.
"""

from typing import NamedTuple

from kapi2otel.diagnose.detectors.restart import upgrade_in
from kapi2otel.diagnose.diagnosis import Diagnosis
from kapi2otel.diagnose.episode import Change, Episode
from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.model import words
from kapi2otel.model.places import CONTROL_PLANE
from kapi2otel.model.units import MINUTE, SECOND, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import TimeRange

STORIES = 3  # that a short report tells
_MOST_CHRONIC, _MOST_MINOR = 6, 3
_LONGEST_QUOTE = 240
_ROLLOUT_STEP = 15 * MINUTE  # between one replica's restart and the next
_PAST = {"create": "created", "update": "updated", "patch": "patched", "delete": "deleted"}


class Fact(NamedTuple):
    label: str
    text: str
    place: str = ""  # the file and line that show it
    audit_id: str = ""  # of a change


class Story(NamedTuple):
    episode: Episode
    headline: str
    facts: list[Fact]


class Screen(NamedTuple):
    headline: str
    notes: tuple[str, ...]  # what the input cannot show
    stories: list[Story]  # of the incidents, the most harmful first
    chronic_title: str
    chronic: list[Episode]
    restarts: list[str]  # a sentence for each clean rollout
    minor: list[Episode]  # the weightiest first


def screen_of(context: Context) -> Screen:
    diagnosis, time = context.diagnosis, context.input.time
    stories = [_story(each, context) for each in diagnosis.incidents]
    others = [each for each in diagnosis.episodes if each.follows is None and not each.is_incident]
    others.sort(key=lambda each: (each.kind != "slower", -each.evidence.count))
    clean = [each for each in others if each.reason == "shutdown" and each.subject in CONTROL_PLANE]
    chronic = [each for each in others if each.is_chronic]
    minor = [each for each in others if not each.is_chronic and each not in clean]
    is_unrelated = stories and not any(_got_worse(each, diagnosis) for each in diagnosis.incidents)
    verdict = diagnosis.verdict
    within = " within the filters" * any(context.select.as_flags().values())
    quiet = f"Quiet: the input shows no incident{within}."
    headline = f"Cannot tell. {verdict.doubt}" if verdict.doubt else quiet
    notes = verdict.notes
    if context.select.has_window and diagnosis.episodes:
        notes += ("Each episode is counted whole, though a part of it may lie outside the window.",)
    if stories and (context.select.where or context.select.min_duration):
        notes += ("Only requests that pass the filters count as hit, against all those meanwhile.",)
    return Screen(
        headline=stories[0].headline if stories else headline,
        notes=notes,
        stories=stories,
        chronic_title="All the time, and not the cause" if is_unrelated else "All the time",
        chronic=chronic,
        restarts=_rollouts(clean, diagnosis, time),
        minor=minor,
    )


def lists_of(screen: Screen, time: TimeRange, top: int | None) -> list[tuple[str, list[str]]]:
    """Return the titles and lines of what is no incident."""
    chronic = _cut([each.what for each in screen.chronic], top or _MOST_CHRONIC, "more")
    minor = [f"{when(each, time)}, {each.what}" for each in screen.minor]
    # Beside an incident, only a lasting rise in latency is worth a line.
    lasting = sum(each.kind == "slower" for each in screen.minor)
    most = top or (lasting if screen.stories else _MOST_MINOR)
    also = _cut(screen.restarts, top or _MOST_MINOR, "more clean restarts")
    also += _cut(minor, most, "more minor" if most else "minor episodes")
    title = f"{screen.chronic_title}:"
    return [(name, lines) for name, lines in ((title, chronic), ("Also:", also)) if lines]


def _cut(lines: list[str], most: int, rest: str) -> list[str]:
    left = len(lines) - most
    counted = f"{left:,} {rest.removesuffix('s') if left == 1 else rest} (see --top)"
    return lines[:most] + [counted] * (left > 0)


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
    presumed = " (presumed)" * episode.is_presumed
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
    if why.rstrip(".") in episode.what:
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
    return Story(episode, headline.strip(), [*facts, Fact("Next", episode.next)])


def _got_worse(incident: Episode, diagnosis: Diagnosis) -> bool:
    """Tell whether the same webhook, client or the like also has chronic trouble."""
    chronic = {(each.kind, each.subject) for each in diagnosis.episodes if each.is_chronic}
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
    text = f"{number:,}{of} request{'s' * bool(of or number > 1)} {outcome}"
    text += "".join(f" and {number:,} {outcome}" for number, outcome in rest)
    users = [f"{_short(user)} {hit:,}" for user, hit in list(impact.users.items())[:3]]
    return f"{text}: {', '.join(users)}{', …' * (len(impact.users) > 3)}"


def _short(user: str) -> str:
    return user.removeprefix("system:serviceaccount:").removeprefix("kube-system:")


def _change(label: str, moment: int, change: Change, earlier: Change | None) -> Fact:
    is_again = earlier and (earlier.resource, earlier.name) == (change.resource, change.name)
    target = "it" if is_again else f"{change.resource}/{change.name}"
    lead = round((moment - change.time) / SECOND)
    timing = f"{abs(lead)} s {'after' if lead > 0 else 'before'}" if lead else "as"
    is_recreated = earlier and (earlier.verb, change.verb) == ("delete", "create")
    again = " again" * bool(is_again and earlier and (earlier.verb == change.verb or is_recreated))
    text = f"{timing} {change.user} {_PAST[change.verb]} {target}{again}"
    return Fact(label, text, f"{change.file}:{change.line}", change.audit_id)


def _rollouts(restarts: list[Episode], diagnosis: Diagnosis, time: TimeRange) -> list[str]:
    sentences = []
    for service in sorted({each.subject or "" for each in restarts}):
        own = [each for each in restarts if each.subject == service]
        rollouts = Intervals(own).chains(_ROLLOUT_STEP)
        for rollout in rollouts if len(rollouts) <= 2 else [sorted(own, key=lambda e: e.start)]:
            names = words.some(sorted({name for each in rollout for name in each.instances}))
            came_back = any(each.end > each.start and each.more for each in rollout)
            text = f"{service} on {names} {'restarted' if came_back else 'stopped'} cleanly "
            text += f"{'from' if len(rollout) > 1 else 'at'} {clock(rollout[0].start, time)}"
            upgrades = [upgrade_in(each.evidence, diagnosis.scene) for each in rollout]
            text += "".join(f", from {old} to {new}" for old, new in [*filter(None, upgrades)][:1])
            sentences.append(text)
    return sentences
