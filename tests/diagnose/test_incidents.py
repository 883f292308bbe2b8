"""One incident among chronic noise and harmless changes: on real servers, and in generated days."""

import pytest
from support import long_day, score_incident
from support.common import CHANGES, invoke, report
from support.day_lines import Call


def misses(folder):
    answers = list(score_incident.judge(folder))
    assert answers
    return [(question, answer) for question, is_right, answer in answers if not is_right]


@pytest.mark.parametrize("capture", sorted(CHANGES.iterdir()), ids=lambda path: path.name)
def test_a_staged_change(capture):
    assert misses(capture) == []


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
    TwoChanges(seed=3, hours=1, rate=3, story="webhook").write(tmp_path)
    result = report(tmp_path / "logs")
    (incident,) = (each for each in result["episodes"] if each["id"] in result["incidents"])
    assert (incident["kind"], incident["trigger"]) == ("webhook", None)


class Unended(long_day.Day):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.end = self.length + 60


@pytest.mark.parametrize("story", ["webhook", "certificate", "rbac", "disk"])
def test_an_incident_that_had_not_ended_says_so(story, tmp_path):
    Unended(seed=4, hours=1, rate=1, story=story).write(tmp_path)
    result = report(tmp_path / "logs")
    (incident,) = (each for each in result["episodes"] if each["id"] in result["incidents"])
    assert (incident["ongoing"], incident["chronic"], incident["ended_by"]) == (True, False, None)
