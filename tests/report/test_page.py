"""The HTML report, in a real browser."""

import pytest
from support import logs
from support.browser import chromium_page
from support.common import EXAMPLE, INCIDENTS, report, write

INPUTS = sorted((INCIDENTS / "1.32-v2").glob("*/*.gz"))


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "r.html"
    data = report(*INPUTS, "--html", path, "--ui-url", "http://127.0.0.1:9")
    with chromium_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page, path.as_uri(), data
        assert errors == []


@pytest.fixture
def page(opened):
    page, address, _ = opened
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("about:blank")
    page.goto(address)
    return page


def listed(page, column):
    page.wait_for_selector("#requests:visible")
    return page.locator(f"#request-rows td:nth-child({column})").all_inner_texts()


def test_from_an_episode_to_a_request_and_back(page, opened):
    episode = next(
        each for each in opened[2]["episodes"] if each["kind"] == "webhook" and each["subject"]
    )
    page.click(f"#chart a[aria-label^='{episode['id']}. '] rect", position={"x": 3, "y": 3})
    page.wait_for_selector(f"#episode-{episode['id']} details[open]")
    page.click(f"#episode-{episode['id']} >> text=Its requests")
    assert set(listed(page, 4)) == {"500"}
    assert f"{opened[2]['failing_webhooks'][0]['failed_closed']} found" in page.inner_text("#found")
    page.click("#request-rows a")
    page.wait_for_selector("#request:visible")
    assert "connection refused" in page.inner_text("#request .error")
    page.go_back()
    assert set(listed(page, 4)) == {"500"}


def test_a_request_is_found_by_its_audit_id_from_the_keyboard(page, opened):
    wanted = opened[2]["slowest"][40]
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("#requests:visible")
    page.keyboard.press("Tab")
    page.keyboard.type(wanted["audit_id"])
    page.wait_for_selector("#found >> text=/^1 found/")
    page.focus("#request-rows a")
    page.keyboard.press("Enter")
    page.wait_for_selector("#request .span")
    page.reload()  # a view has an address
    assert f"{wanted['file']}:{wanted['line']}" in page.inner_text("#request")
    assert page.get_attribute("text=Open this trace", "href").endswith(
        f":9/trace/{wanted['trace_id']}"
    )


def test_dragging_zooms_and_back_undoes_it(page):
    whole, box = page.inner_text("#range"), page.locator("#chart").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 5)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 5)
    page.mouse.up()
    page.wait_for_function("(whole) => range.textContent !== whole", arg=whole)
    assert "from=" in page.get_attribute("#in-range", "href")
    page.go_back()
    page.wait_for_selector(f"#range >> text={whole}")


def test_columns_sort_by_meaning_and_a_row_leads_to_its_requests(page, opened):
    by_total = [row["name"] for row in opened[2]["clients"]]
    for order in (by_total, by_total[::-1]):
        page.click("#clients th:has-text('Total')")
        assert page.locator("#clients td:first-child").all_inner_texts() == order
    page.click(f"#clients >> text={by_total[0]}")
    assert set(listed(page, 6)) == {by_total[0]}


def test_it_fits_a_phone_and_prints_its_evidence(page):
    page.set_viewport_size({"width": 390, "height": 800})
    for step in ("#to-overview", "#to-requests", "#request-rows a"):
        page.click(step)
        page.wait_for_function("document.documentElement.scrollWidth <= 390", timeout=2000)
    page.click("#to-overview")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0 < page.locator("details").count()


def test_it_works_offline_and_shows_a_script_as_text(page, tmp_path):
    attack = "</script><script>document.title='owned'</script><img/src=x>"
    start = logs.datetime(2026, 12, 25, 5, 24, 40)
    text = (
        EXAMPLE.read_text() + logs.get(1, start, 9000, agent=attack) + logs.klog(start, attack, "E")
    )
    data = report(write(tmp_path, text), "--html", tmp_path / "r.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    assert attack in page.inner_text("#clients")
    page.click("#to-requests")
    assert attack in listed(page, 6) and len(listed(page, 6)) == data["counts"]["requests"]
    assert "owned" not in page.title() and requests == [(tmp_path / "r.html").as_uri()]
