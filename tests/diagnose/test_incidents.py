"""One incident among chronic noise and harmless changes: on real servers, and in generated days."""

import pytest
from support import long_day, score_incident
from support.common import CHANGES, invoke, report
from support.day_lines import Call, klog


def misses(folder):
    answers = list(score_incident.judge(folder))
    assert answers
    return [(question, answer) for question, is_right, answer in answers if not is_right]


def only_incident(story, folder):
    story.write(folder)
    result = report(folder / "logs")
    (incident,) = (each for each in result["episodes"] if each["id"] in result["incidents"])
    return incident


def first_screen(folder, *flags):
    return " ".join(invoke("report", folder / "logs", *flags).stdout.split())


@pytest.mark.parametrize("capture", sorted(CHANGES.iterdir()), ids=lambda path: path.name)
def test_a_staged_change(capture):
    assert misses(capture) == []


def test_an_api_that_is_down_all_the_time_is_one_episode():
    episodes = report(CHANGES / "webhook")["episodes"]
    assert [each["chronic"] for each in episodes if each["kind"] == "aggregated_api"] == [True]


@pytest.mark.parametrize("story", long_day.Day.STORIES)
def test_a_generated_story(story, tmp_path):
    long_day.Day(seed=7, hours=1, rate=1, story=story).write(tmp_path)
    assert misses(tmp_path) == []


def test_the_report_is_short(day):
    for flags in ([], ["--markdown", "-"]):
        assert len(invoke("report", day / "logs", *flags).stdout.splitlines()) <= 80
    assert "from v1.29.4 to v1.29.5" in " ".join(invoke("report", day / "logs").stdout.split())


class Worsening(long_day.Day):
    """The account that is always refused something is joined by many, with no change before it."""

    def fault(self, now):
        if self.onset <= now < self.end:
            for number in range(3):
                call = Call("", f"agent-{number}/v1.0.0", "get", "secrets", "team-1", "a")
                yield from self.unauthorized(
                    now + number / 4,
                    call,
                    "[invalid bearer token, service account token has expired]",
                )


def test_chronic_trouble_that_spreads_is_a_new_episode_beside_the_chronic_one(tmp_path):
    Worsening(seed=3, hours=1, rate=1, story="none").write(tmp_path)
    result = report(tmp_path / "logs")
    alike = [each for each in result["episodes"] if each["kind"] == "authentication"]
    assert [each["chronic"] for each in alike] == [True, False]
    assert result["incidents"] == [alike[1]["id"]]


class TwoChanges(long_day.Day):
    """Two configurations are patched at once, and nothing says which has the webhook."""

    def fault(self, now):
        for who in range(2 * (now == self.onset - 1)):
            call = self.by_person(who, "patch", long_day.VALIDATING, f"rules-{who}")
            yield from self.change(now + 0.4, "decoy", call)


def test_of_two_changes_that_fit_equally_neither_is_named(tmp_path):
    incident = only_incident(TwoChanges(seed=3, hours=1, rate=3, story="webhook"), tmp_path)
    assert (incident["kind"], incident["trigger"]) == ("webhook", None)


class Unended(long_day.Day):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.end = self.length + 60


@pytest.mark.parametrize("story", ["webhook", "certificate", "rbac", "disk"])
def test_an_incident_that_had_not_ended_says_so(story, tmp_path):
    incident = only_incident(Unended(seed=4, hours=1, rate=1, story=story), tmp_path)
    assert (incident["ongoing"], incident["chronic"], incident["ended_by"]) == (True, False, None)


class RandomBursts(long_day.Day):
    """One forgotten client tries again at random times, and now once, now forty times."""

    BURSTS = ((2, 3), (11, 44), (18, 50), (23, 23), (29, 3), (34, 26), (38, 2), (49, 1), (59, 40))

    def chronic(self, now):
        if any(0 <= now - 60 * minute < tries for minute, tries in self.BURSTS):
            call = Call("", self.stale_agent, "get", "configmaps", "team-2", "settings")
            why = "[invalid bearer token, service account token has expired]"
            yield from self.unauthorized(now + 0.5, call, why)


def test_bursts_of_random_size_from_start_to_end_are_chronic(tmp_path):
    RandomBursts(seed=1, hours=1, rate=1, story="none").write(tmp_path)
    result = report(tmp_path / "logs")
    alike = [each for each in result["episodes"] if each["kind"] == "authentication"]
    assert (result["verdict"], [each["chronic"] for each in alike]) == ("quiet", [True])


class Changed(long_day.Day):
    """Alice patches OBJECT as the trouble begins, and Bob as it ends."""

    def fault(self, now):
        for moment, user, role in ((self.onset, "alice", "trigger"), (self.end, "bob", "ended_by")):
            if now == moment - 1:
                call = Call(user, "kubectl/v1.29.4", "patch", self.OBJECT[0], "", self.OBJECT[1])
                yield from self.change(now, role, call)


class NowClosed(Changed):
    """A webhook that is always down, and always skipped, is made to fail closed."""

    OBJECT = long_day.MUTATING, "injector"

    def failure(self, at, call):
        if (call.verb, call.resource) == ("create", "pods"):
            replica, error = self.replica(at), self.refusal(self.open_webhook)
            policy = "closed" if self.onset <= at < self.end else "open"
            text = f"Failed calling webhook, failing {policy} {self.open_webhook}: {error}"
            yield klog(at, replica, "W", "dispatcher.go:217", text)
            answer = (500, f"Internal error occurred: {error}") if policy == "closed" else (0, "")
            yield from self.request(at, call, 0.004, *answer, replica)


def test_the_webhook_of_an_incident_is_not_called_a_bystander(tmp_path):
    incident = only_incident(NowClosed(seed=3, hours=1, rate=1, story="none"), tmp_path)
    assert (incident["kind"], incident["trigger"]["user"]) == ("webhook", "alice")
    screen = first_screen(tmp_path)
    assert "milder trouble of this kind all the time" in screen
    assert "not the cause" not in screen


class Throttled(Changed):
    """One controller, which calls every few seconds, is moved to a priority level that is full."""

    OBJECT = "flowschemas", "tenants"

    def failure(self, at, call):
        if self.onset <= at < self.end and call.user == self.controller[0]:
            yield from self.request(
                at, call, 0.001, 429, "Too many requests, please try again later."
            )


def test_429s_with_long_pauses_are_one_incident(tmp_path):
    incident = only_incident(Throttled(seed=3, hours=1, rate=1, story="none"), tmp_path)
    assert (incident["kind"], incident["occurrences"]) == ("throttled", 1)
    assert (incident["trigger"]["user"], incident["ended_by"]["user"]) == ("alice", "bob")


class Innocent(long_day.Day):
    """A webhook's pods die and come back by themselves. Another one was patched 3 s before."""

    def fault(self, now):
        if now == self.onset - 3:
            call = Call("dave", "kubectl/v1.29.4", "patch", long_day.VALIDATING, "", "unrelated")
            yield from self.change(now, "decoy", call)


def test_a_change_that_is_only_close_in_time_is_not_named(tmp_path):
    incident = only_incident(Innocent(seed=2, hours=1, rate=2, story="webhook"), tmp_path)
    assert (incident["kind"], incident["trigger"]) == ("webhook", None)


class CrashLoop(long_day.Day):
    def fault(self, now):
        if now - self.onset in range(0, 4 * 45, 45):
            yield klog(now, "cp-b", "I", "server.go:148", "Version: v1.29.5")
            error = (
                '"command failed" err="open /etc/kubernetes/pki/sa.pub: no such file or directory"'
            )
            yield klog(now + 1, "cp-b", "E", "run.go:74", error)


def test_a_crash_loop_counts_its_crashes_and_quotes_their_error_once(tmp_path):
    incident = only_incident(CrashLoop(seed=3, hours=1, rate=1, story="none"), tmp_path)
    assert (incident["reason"], incident["occurrences"]) == ("cannot_start", 4)
    assert first_screen(tmp_path).partition("All the time")[0].count("sa.pub") == 1


def test_quiet_under_a_filter_does_not_clear_the_rest(day):
    assert "answered well within the filters" in first_screen(day, "--until", "00:10")
