"""The HTML report, in a real browser."""

import json
import re
import shlex
from functools import cache
from typing import NamedTuple

import pytest
from support import logs
from support.browser import chromium_page
from support.common import ETCD, EXAMPLE, INCIDENTS, WORKLOADS, invoke, report, write

from kapi2otel.report.page import held

STAGED = sorted((INCIDENTS / "1.32-v2").glob("*/*.gz"))


def workload(name):
    return sorted((WORKLOADS / name).glob("*.log.gz"))


class Written(NamedTuple):
    address: str
    report: dict


@pytest.fixture(scope="module")
def written(tmp_path_factory, day):
    @cache
    def written(*arguments):
        path = tmp_path_factory.mktemp("page") / "r.html"
        with pytest.MonkeyPatch.context() as patch:
            if arguments == (day / "logs",):  # so that two hours are sampled, as a whole day is
                patch.setattr(held, "_MOST_ROWS", 4_000)
            data = report(*arguments, "--html", path, "--ui-url", "http://127.0.0.1:9")
        assert path.stat().st_size < 5_000_000
        return Written(path.as_uri(), data)

    return written


@pytest.fixture(scope="module")
def browser():
    with chromium_page(timezone_id="Asia/Tokyo") as page:
        page.set_default_timeout(10_000)
        yield page


@pytest.fixture
def page(browser):
    errors = []
    browser.on("pageerror", lambda error: errors.append(error))
    browser.set_viewport_size({"width": 1280, "height": 800})
    browser.goto("about:blank")
    yield browser
    assert errors == []


@pytest.fixture
def of_the_day(page, written, day):
    page.goto(written(day / "logs").address)
    data = written(day / "logs").report
    return next(each for each in data["episodes"] if each["id"] == data["incidents"][0])


def listed(page, heading):
    page.wait_for_selector("#requests:visible")
    return page.locator(f"#request-rows td[data-label='{heading}']").all_inner_texts()


def number_in(text):
    return int(re.search(r"[\d,]+", text)[0].replace(",", ""))


# What the list shows at an address. Only its first rows are drawn, which is far quicker.
AT_ADDRESS = """(hash) => {
  showRequests(stateAt(hash), 1);
  const found = matching(stateAt(hash));
  return {
    sentence: byId("found").textContent,
    command: document.querySelector("#offer code")?.textContent,
    held: found.length,
    ids: found.filter((each) => each.isOfTheApi).map((each) => each.audit_id).join(),
  };
}"""
LINKS = """() => all("#overview a[href^='#view=requests&'], header a.count").map((link) => (
  { text: link.matches(".count") ? link.textContent : "", hash: link.getAttribute("href") }
))"""
# Times and shares aside, these tables and columns count lines, calls and blocks.
UNLINKED = """() => all(".sortable td.number:not(:has(a))")
  .filter((cell) => /^[\\d,]+$/.test(cell.textContent))
  .filter((cell) => !cell.closest("#messages, #client-side, #webhooks"))
  .map((cell) => `${cell.closest("section").id}: ${cell.dataset.label}`)"""


def at_each(page, hashes):
    return page.evaluate(f"(hashes) => hashes.map({AT_ADDRESS})", hashes)


def events_in(folder):
    """The last audit event of each request."""
    lines = (line for path in folder.rglob("audit.log") for line in path.read_text().splitlines())
    return {event["auditID"]: event for event in map(json.loads, lines)}


def status_of(event):
    return event.get("responseStatus", {}).get("code", 0)


@pytest.mark.parametrize("name", ["a generated day", "a staged capture", "blocks alone", "a fight"])
def test_every_count_leads_to_a_list_that_agrees_with_it(name, page, written, day):
    inputs = {
        "a generated day": [day / "logs"],
        "a staged capture": STAGED,
        "a fight": workload("controller-fight"),
    }.get(name, [EXAMPLE])
    page.goto(written(*inputs).address)
    assert page.evaluate(UNLINKED) == []
    links = page.evaluate(LINKS)
    assert len(links) > 10
    for link, shown in zip(links, at_each(page, [each["hash"] for each in links]), strict=True):
        some, total = re.match(r"([\d,]+)(?: of ([\d,]+))? requests?\.", shown["sentence"]).groups()
        assert 0 < shown["held"] == number_in(some) <= number_in(total or some), link
        assert not link["text"] or number_in(total or some) == number_in(link["text"]), link
        assert total is None or name == "a generated day", link


def test_failed_means_any_error_and_the_sample_has_them_all(page, written, day):
    page.goto(written(day / "logs").address)
    for replica in ("cp-a", "cp-b"):
        events = events_in(day / "logs" / replica)
        row = page.locator(f"#replicas tr:has(td:text-is('{replica}'))")
        for heading, least in (("Failed", 400), ("5xx", 500)):
            wanted = {id_ for id_, event in events.items() if status_of(event) >= least}
            link = row.locator(f"[data-label='{heading}'] a")
            assert number_in(link.text_content()) == len(wanted)
            shown = page.evaluate(AT_ADDRESS, link.get_attribute("href"))
            assert set(shown["ids"].split(",")) == wanted
    assert " of " in page.evaluate(AT_ADDRESS, "#view=requests")["sentence"]


def test_a_status_that_the_input_lacks_is_unknown(page, written):
    page.goto(written(EXAMPLE).address)
    assert page.inner_text("#replicas td[data-label='5xx']") == "unknown"


def requests_by(command):
    program, *arguments = shlex.split(command)
    assert program == "kapi2otel"
    rows = map(json.loads, invoke(*arguments, "--json", "--jobs", 1).stdout.splitlines())
    return sorted(row["audit_id"] or "" for row in rows)


@pytest.mark.parametrize("name", ["a whole capture", "a filtered one"])
def test_an_offered_command_gives_the_same_requests(name, page, written):
    """Each kind of filter is run once: all links of one table differ only in a value."""
    inputs = workload("namespace-deleted")
    if name == "a filtered one":
        inputs = [*inputs, "--where", "verb!=get", "--since", "20:51", "--timezone", "UTC"]
    address, data = written(*inputs)
    page.goto(address)
    slowest = data["slowest"][0]
    hashes = [link["hash"] for link in page.evaluate(LINKS)]
    kinds = {re.sub(r"(?<!only)(?<!among)=[^&]*", "", each): each for each in hashes}
    others = [
        f"status=200&from={slowest['start'][11:19]}&to={slowest['start'][11:16]}:59",
        *("verb=delete", "only=write", "only=failed&status=401", "among=logged&user=(none)"),
        *(f'q="{slowest["audit_id"]}"', f"q={slowest['trace_id']}"),
    ]
    hashes = [*kinds.values(), *(f"#view=requests&{each}" for each in others)]
    offers = dict(zip(hashes, at_each(page, hashes), strict=True))
    offers = [(each, shown) for each, shown in offers.items() if shown["command"]]
    assert len(offers) >= 20
    for each, shown in offers if name == "a whole capture" else offers[::4]:
        given, ids = requests_by(shown["command"]), sorted(filter(None, shown["ids"].split(",")))
        assert set(ids) <= set(given) if "set=" in each else ids == given, shown["command"]


def test_a_command_gives_what_the_page_has_no_room_for(page, day, tmp_path, monkeypatch):
    """For a search, a request that never ended and a large episode."""
    monkeypatch.setattr(held, "_MOST_ROWS", 500)
    events, hung = events_in(day / "logs"), logs.audit_id(1)
    began = logs.datetime(2026, 4, 21, 1)
    more = logs.audit_event(1, began, 0, stage="RequestReceived", responseStatus={})
    inputs = day / "logs", write(tmp_path / "more", more, "audit.log")
    data = report(*inputs, "--html", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())

    def offered():
        return requests_by(page.inner_text("#offer code"))

    page.click(".story .actions a")
    page.wait_for_selector("#sample:visible")
    webhook = next(each for each in data["episodes"] if each["id"] in data["incidents"])["subject"]
    hit = sorted(id_ for id_, each in events.items() if webhook in str(each["responseStatus"]))
    assert page.inner_text("#found").endswith(f" of {len(hit):,} requests.") and offered() == hit

    page.click("#chips a")
    page.wait_for_selector("#chips:empty", state="attached")
    page.fill("#search", "leases")
    assert "may have more" in page.inner_text("#found") and not page.locator("#offer code").count()
    page.click("#offer >> text=resource: leases")
    assert offered() == sorted(
        id_ for id_, each in events.items() if "/leases" in each["requestURI"]
    )

    page.click("#chips a")
    page.wait_for_selector("#chips:empty", state="attached")
    page.fill("#search", f"audit-id:{hung}")
    assert listed(page, "Took") == ["never ended"] and offered() == [hung]
    page.fill("#search", "")
    page.select_option("[data-filter=only]", "unended")
    assert listed(page, "Took") == ["never ended"] and offered() == [hung]


@pytest.mark.parametrize(
    "name", ["controller-fight", "namespace-deleted", "quota", "runaway-creator", "version-removed"]
)
def test_the_top_of_the_page_leads_to_the_culprit_and_the_object(name, page, written):
    truth = json.loads((WORKLOADS / name / "truth.json").read_text())
    actor = truth["actor"].removeprefix("system:serviceaccount:")
    page.goto(written(*workload(name)).address)
    page.locator("dt:text-is('Began') + dd a, #shifts a").first.click()
    if name == "runaway-creator":  # it has no one object
        assert set(listed(page, "User")) == {actor}
        assert set(listed(page, "Namespace")) == {"reviews"}
        return
    page.click("#request-rows a")
    page.click("#request >> text=The history of")
    assert actor in listed(page, "User")
    assert set(listed(page, "Name")) == {truth["object"].rpartition("/")[2]}
    assert (times := listed(page, "Time (UTC)")) == sorted(times)
    assert len(requests_by(page.inner_text("#offer code"))) >= len(times)


def test_a_silence_leads_to_the_last_requests_before_it(page, written):
    page.goto(written(*workload("nodes-lost")).address)
    page.click(".story .actions a")
    assert set(listed(page, "Name")) == {"worker-43", "worker-71"}


def test_changes_and_shifts_are_drawn_and_lead_to_as_many_requests_as_they_say(page, written):
    address, data = written(*workload("controller-fight"))
    page.goto(address)
    marks = page.locator("#chart a:has(.change)").evaluate_all(
        "(all) => all.map((a) => a.href.baseVal)"
    )
    counts = [page.evaluate(AT_ADDRESS, each)["held"] for each in reversed(marks)]
    assert counts == [each["count"] for each in data["changes"]] and max(counts) > 1
    (shift,) = data["shifts"]
    assert number_in(page.inner_text("#shifts .count")) == shift["requests"]
    page.click("#shifts >> text=Zoom to it")
    page.wait_for_selector("#replicas .unzoomed:visible")
    assert page.locator("#chart .shift").bounding_box()["width"] > 700


def test_a_change_outside_the_window_still_leads_to_its_request(page, written):
    page.goto(written(*workload("quota"), "--since", "20:53:30").address)
    page.click("dt:text-is('Began') + dd a")
    assert listed(page, "User") == ["oncall@corp.example"]


def test_a_person_behind_a_proxy_and_a_pasted_id_are_found(page, written, tmp_path):
    events = [logs.audit_event(n, logs.after(n), 5, user={"username": "proxy"}) for n in (1, 2)]
    id_, person = "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", {"username": "amy"}
    events += logs.audit_event(3, logs.after(3), 5, auditID=id_, impersonatedUser=person)
    page.goto(f"{written(write(tmp_path, ''.join(events), 'audit.log')).address}#view=requests")
    for pasted in ("amy", f'"auditID":"{id_}",', f'audit-ID="{id_}"', id_[:8]):
        page.fill("#search", pasted)
        assert listed(page, "User") == ["alice as amy"]
    assert requests_by(page.inner_text("#offer code")) == [id_]
    page.go_back()
    page.wait_for_selector("#found >> text=3 requests.")
    assert page.input_value("#search") == ""


def test_a_cut_table_keeps_the_rows_that_lead_in_a_column(page, written, tmp_path):
    users = [("node-11", 200)] * 3 + [("node-2", 200)] * 2 + [("Zed", 200)] * 2 + [("amy", 500)]
    events = [
        logs.audit_event(
            n, logs.after(n), 5, user={"username": name}, responseStatus={"code": code}
        )
        for n, (name, code) in enumerate(users)
    ]
    page.goto(written(write(tmp_path, "".join(events), "audit.log"), "--top", 1).address)
    page.click("#load-by-user th:has-text('5xx')")
    assert page.inner_text("#load-by-user td") == "amy"
    page.click("#to-requests")
    page.click("#sort-user")
    page.wait_for_selector("th[aria-sort] #sort-user")
    assert list(dict.fromkeys(listed(page, "User"))) == ["Zed", "node-11", "node-2", "amy"]


def test_the_reader_keeps_their_place(page, written):
    page.goto(f"{written(*workload('quota')).address}#from=20:53&to=20:54")
    assert page.locator("#chart").bounding_box()["y"] < 200
    scrolled = page.evaluate("scrollY")
    page.click("#zoom-all")
    assert "from=" not in page.url and page.evaluate("scrollY") == scrolled > 0

    page.click("#to-requests")
    page.click("#show-more")
    assert page.evaluate("document.activeElement.closest('tr').sectionRowIndex") == 200
    page.focus("[data-filter=verb]")
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    page.wait_for_selector("#chips >> text=verb")
    page.go_back()
    page.wait_for_selector("#chips:empty", state="attached")
    page.locator("#filters [data-time=from]").press_sequentially("20:53")
    page.click("#request-rows a", delay=100)
    page.wait_for_selector("#request:visible")


def test_an_id_that_is_not_there_is_offered_alone(page, written):
    page.goto(f"{written(*STAGED).address}#view=requests&q={logs.audit_id(1)}")
    assert listed(page, "Took") == [] == requests_by(page.inner_text("#offer code"))


def test_it_opens_on_the_incident_and_holds_all_of_its_requests(page, of_the_day):
    story = page.inner_text(".story")
    assert of_the_day["subject"] in story and of_the_day["trigger"]["user"] in story
    marks = page.locator("#chart a:has(.change)").all_text_contents()
    assert all(
        any(of_the_day[key]["text"] in each for each in marks) for key in ("trigger", "ended_by")
    )
    assert page.locator("#chart a:not([tabindex='-1'])").count() == 1
    page.click(".story .actions a")
    assert set(listed(page, "Status")) == {"500"}
    assert page.inner_text("#found") == f"{of_the_day['impact']['failed']:,} requests."
    page.click("#request-rows a")
    page.wait_for_selector("#request:visible")
    assert "connection refused" in page.inner_text("#request .error")


@pytest.mark.parametrize(("key", "label"), [("trigger", "Began"), ("ended_by", "Ended")])
def test_a_change_leads_to_its_request(key, label, page, of_the_day):
    page.click(f"dt:text-is('{label}') + dd a")
    assert listed(page, "User") == [of_the_day[key]["user"]]


def test_a_zoom_narrows_the_episodes_and_refines_the_load(page, of_the_day):
    def seconds_in_a_bar():
        return int(re.search(r"bar of (\d+) s", page.text_content("#chart"))[1])

    coarse, episodes = seconds_in_a_bar(), page.locator("#episodes details:visible")
    assert episodes.count() > 1
    page.click(".story >> text=Zoom to it")
    page.wait_for_selector("text=are in this range")
    assert episodes.count() == 1 and seconds_in_a_bar() < coarse / 4
    zoomed = page.inner_text("#range")
    page.click("#to-requests")
    page.click("#to-overview")
    page.wait_for_selector("#overview:visible")
    assert page.inner_text("#range") == zoomed


def test_a_drag_inside_one_band_zooms_and_back_undoes_it(page, of_the_day):
    whole, band = page.inner_text("#range"), page.locator("#chart a .incident")
    band.scroll_into_view_if_needed()
    box = band.bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 5, box["y"] + 5)
    page.mouse.up()
    page.wait_for_function("(whole) => byId('range').textContent !== whole", arg=whole)
    assert "episode" not in page.url and "from=" in page.get_attribute("#in-range", "href")
    page.go_back()
    page.wait_for_selector(f"#range >> text={whole}")


def test_a_causes_band_opens_the_cause(page, written):
    address, data = written(*STAGED)
    cause = next(each["follows"] for each in data["episodes"] if each["follows"])
    page.goto(address)
    page.click(f"#chart a[href$='episode={cause}'] rect")
    page.wait_for_selector(f"#episode-{cause}[open]")


def test_every_incident_is_named_and_no_band_covers_another(page, written):
    address, data = written(*STAGED)
    page.goto(address)
    ranks = re.findall(r"Incident (\d+) of", page.inner_text("#overview"))
    assert list(map(int, ranks)) == list(range(1, len(data["incidents"]) + 1))
    page.locator("#chart").scroll_into_view_if_needed()
    covered = """() => all("#chart a[href*='episode='] rect").filter((band) => {
      const { x, y, width, height } = band.getBoundingClientRect();
      const onTop = document.elementFromPoint(x + width / 2, y + height / 2);
      return onTop.closest("a") !== band.closest("a");
    }).length"""
    assert page.evaluate(covered) == 0


def test_back_restores_the_place_and_the_focus(page, of_the_day):
    page.click("#chart a .incident")
    link = page.locator("#operations a").first
    link.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    link.click()
    page.wait_for_selector("#requests:visible")
    page.go_back()
    page.wait_for_selector("#overview:visible")
    assert page.evaluate("scrollY") == scrolled > 800
    assert link.evaluate("(link) => link === document.activeElement")


def test_a_typed_time_is_in_utc_and_a_wrong_one_is_named(page, written, tmp_path):
    starts = [logs.after(hours * 3600) for hours in (0, 1, 2, 24)]
    address = written(write(tmp_path, "".join(map(logs.get, range(4), starts)))).address
    page.goto(address)
    assert page.inner_text("#range") == "2024-03-04 10:00:00 to 2024-03-05 10:00:00 UTC"
    page.goto(f"{address}#view=requests&from=10:30&sort=start&up=1")
    page.fill("#filters [data-time=to]", "2024-03-04 11:30")
    page.keyboard.press("Enter")
    page.wait_for_selector("#found >> text=1 request.")
    assert listed(page, "Time (UTC)") == ["2024-03-04 11:00:00.000"]
    page.goto(f"{address}#view=requests&from=2024-03-05 09:00")
    page.fill("#filters [data-time=to]", "11:00")  # on the day that is shown
    page.keyboard.press("Enter")
    page.wait_for_selector("#chips >> text=2024-03-05 11:00")
    page.goto(f"{address}#view=requests&from=23:59&to=10:01")
    page.wait_for_selector("#chips >> text=to: 10:01")
    assert listed(page, "Time (UTC)") == ["2024-03-05 10:00:00.000"]
    page.fill("#filters [data-time=to]", "00:01")
    page.wait_for_selector("#chips >> text=2024-03-05 00:01")
    page.goto(f"{address}#view=requests&from=2024-03-09")
    page.wait_for_selector("#requests >> text=The input covers only")
    page.goto(f"{address}#view=requests&from=teatime")
    page.wait_for_selector("#requests >> text=is no time")
    assert "no audit log or access lines" in page.inner_text("#requests")


def test_a_request_is_found_from_the_keyboard(page, written):
    address, data = written(*STAGED)
    wanted = data["slowest"][40]
    page.goto(address)
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#requests:visible")
    page.keyboard.press("Tab")
    page.keyboard.type(f'"{wanted["audit_id"]}"')
    page.wait_for_selector("#found >> text=1 request.")
    page.focus("#request-rows a")
    page.keyboard.press("Enter")
    page.wait_for_selector("#request .span")
    page.reload()  # a view has an address
    assert f"{wanted['file']}:{wanted['line']}" in page.inner_text("#request")
    link = page.get_attribute("text=Open this trace", "href")
    assert link.endswith(f":9/trace/{wanted['trace_id']}")
    command = shlex.split(page.inner_text("#request code:has-text('kapi2otel show')"))
    assert wanted["trace_id"] in invoke(*command[1:]).stdout


def test_search_finds_an_address_and_a_webhook(page, written):
    address, data = written(*STAGED)
    for word in ("127.0.0.1", data["failing_webhooks"][0]["name"]):
        page.goto(f"{address}#view=requests&q={word}")
        page.wait_for_selector(f"#chips >> text={word}")
        assert listed(page, "Took")


def test_etcds_spans_say_where_they_are_logged(page, written):
    page.goto(written(*sorted((ETCD / "etcd3.5-k1.34").glob("*.gz"))).address)
    page.evaluate("location.hash = linkTo(requests.find((each) => each.bars.includes('etcd-')))")
    page.wait_for_selector("#request >> text=/logged at .*etcd-\\d.log.gz:\\d+/")


def test_columns_sort_by_meaning(page, written):
    address, data = written(*STAGED)
    page.goto(address)
    page.click("#clients .unfold")
    by_total = [row["name"] for row in data["clients"]]
    for order in (by_total, by_total[::-1]):
        page.click("#clients th:has-text('Total')")
        assert page.locator("#clients td:first-child").all_inner_texts() == order


@pytest.mark.parametrize("width", [390, 1024])
def test_it_fits_a_phone_and_a_small_screen(width, page, of_the_day):
    page.set_viewport_size({"width": width, "height": 800})
    for step, view in (
        ("#to-requests", "requests"),
        ("#request-rows a", "request"),
        ("#to-overview", "overview"),
    ):
        page.click(step)
        page.wait_for_selector(f"#{view}:visible")
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_it_prints_its_evidence_and_every_row_or_says_how_many(page, of_the_day):
    def printed(selector):
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        count, note = (
            page.locator(selector).count(),
            page.locator("#unshown:visible").all_inner_texts(),
        )
        page.evaluate("dispatchEvent(new Event('afterprint'))")
        return count, "".join(note)

    assert printed("details:not([open])")[0] == 0 < page.locator("details").count()
    page.click(".story .actions a")
    page.wait_for_selector("#requests:visible")
    assert printed("#request-rows tr") == (of_the_day["impact"]["failed"], "")
    page.click("#chips a")
    page.wait_for_selector("#chips:empty", state="attached")
    count, note = printed("#request-rows tr")
    assert f"the first {count:,} of" in note
    page.emulate_media(media="print")
    controls = page.locator("input:visible, select:visible").count()
    page.emulate_media(media="screen")
    assert controls == 0


def test_it_works_offline_and_shows_a_script_as_text(page, written, tmp_path):
    attack = "</script><script>document.title='owned'</script><img/src=x>"
    start = logs.datetime(2026, 12, 25, 5, 24, 40)
    text = (
        EXAMPLE.read_text() + logs.get(1, start, 9000, agent=attack) + logs.klog(start, attack, "E")
    )
    address, data = written(write(tmp_path, text))
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert attack in page.inner_text("#clients")
    page.click("#to-requests")
    assert (
        attack in listed(page, "Client")
        and len(listed(page, "Client")) == data["counts"]["requests"]
    )
    assert "owned" not in page.title() and requests == [address]
