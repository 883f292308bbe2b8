"""The HTML report, in a real browser."""

import json
import re
import shlex
from functools import cache
from typing import NamedTuple

import pytest
from support import logs
from support.browser import chromium_page
from support.common import ETCD, EXAMPLE, INCIDENTS, invoke, report, write

STAGED = sorted((INCIDENTS / "1.32-v2").glob("*/*.gz"))


class Written(NamedTuple):
    address: str
    report: dict


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def written(*arguments):
        path = tmp_path_factory.mktemp("page") / "r.html"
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
  history.replaceState({ shown: 1 }, "", hash);
  route();
  return {
    sentence: byId("found").textContent,
    command: document.querySelector("#offer code")?.textContent,
    ids: matching(here()).filter((request) => request.isOfTheApi).map((request) => request.audit),
  };
}"""
LINKS = """() => all("#overview a[href^='#view=requests&']:not([href*='&q='])")
  .map((link) => ({ text: link.textContent, hash: link.hash }))"""


@pytest.mark.parametrize("name", ["a generated day", "a staged capture", "blocks alone"])
def test_every_count_leads_to_a_list_that_agrees_with_it(name, page, written, day):
    inputs = {"a generated day": [day / "logs"], "a staged capture": STAGED}.get(name, [EXAMPLE])
    page.goto(written(*inputs).address)
    links = page.evaluate(LINKS)
    assert len(links) > 10
    for link in links:
        sentence = page.evaluate(AT_ADDRESS, link["hash"])["sentence"]
        held, total = re.match(r"([\d,]+)(?: of ([\d,]+))? requests?\.", sentence).groups()
        assert 0 < number_in(held) <= number_in(total or held) == number_in(link["text"]), link
        assert total is None or name == "a generated day", link


def requests_by(command):
    program, *arguments = shlex.split(command)
    assert program == "kapi2otel"
    rows = map(json.loads, invoke(*arguments, "--json", "--jobs", 1).stdout.splitlines())
    return sorted(row["audit_id"] or "" for row in rows)


@pytest.mark.parametrize("name", ["a generated day", "a staged capture", "a filtered one"])
def test_an_offered_command_gives_the_same_requests(name, page, written, day):
    """Each kind of filter is run once: all links of one table differ only in a value."""
    inputs = [day / "logs"] if name == "a generated day" else STAGED
    if name == "a filtered one":
        inputs = [*inputs, "--where", "verb!=get", "--since", "15:09", "--timezone", "UTC"]
    address, data = written(*inputs)
    page.goto(address)
    slowest = data["slowest"][0]
    kinds = {
        re.sub(r"=(?!slow|logged)[^&]*", "", link["hash"]): link["hash"]
        for link in page.evaluate(LINKS)
    }
    typed = (
        f"#view=requests&status=200&from={slowest['start'][11:19]}&to={slowest['start'][11:16]}:59"
    )
    hashes = [*kinds.values(), typed, f'#view=requests&q="{slowest["audit_id"]}"']
    offers = [shown for each in hashes if (shown := page.evaluate(AT_ADDRESS, each))["command"]]
    assert len(offers) >= 9
    for shown in offers if name == "a staged capture" else offers[::4]:
        given = requests_by(shown["command"])
        if of := re.match(r"[\d,]+ of ([\d,]+)", shown["sentence"]):
            assert len(given) == number_in(of[1]) and set(shown["ids"]) < set(given), shown[
                "command"
            ]
        elif "found among" in shown["sentence"]:
            assert set(shown["ids"]) <= set(given), shown["command"]
        else:
            assert given == sorted(shown["ids"]), shown["command"]


def test_an_id_that_is_not_there_is_offered_alone(page, written):
    page.goto(f"{written(*STAGED).address}#view=requests&q={logs.audit_id(1)}")
    assert listed(page, "Took") == [] == requests_by(page.inner_text("#offer code"))


def test_it_opens_on_the_incident_and_holds_all_of_its_requests(page, of_the_day):
    story = page.inner_text(".story")
    assert of_the_day["subject"] in story and of_the_day["trigger"]["user"] in story
    assert page.locator("#chart .change").count() == 2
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
    page.goto(f"{address}#view=requests&from=2024-03-09")
    page.wait_for_selector("#requests >> text=The input covers only")
    page.goto(f"{address}#view=requests&from=teatime")
    page.wait_for_selector("#requests >> text=is no time")
    assert "no audit log or access lines" in page.inner_text("#requests")


def test_a_request_is_found_from_the_keyboard(page, written):
    address, data = written(*STAGED)
    wanted = data["slowest"][40]
    page.goto(address)
    for key in ("Tab", "Tab", "Enter"):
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


def test_it_fits_a_phone(page, of_the_day):
    page.set_viewport_size({"width": 390, "height": 800})
    for step, view in (
        ("#to-requests", "requests"),
        ("#request-rows a", "request"),
        ("#to-overview", "overview"),
    ):
        page.click(step)
        page.wait_for_selector(f"#{view}:visible")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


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
