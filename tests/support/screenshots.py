"""Makes the README's pictures, from a staged incident and a real Jaeger: `make screenshots`."""

import re
import tempfile
from pathlib import Path

from support.browser import chromium_page
from support.common import CHANGES, ROOT, run
from support.jaeger import jaeger

IMAGES = ROOT / "docs" / "images"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium_page(1100, 800) as page:
        report = Path(folder, "report.html")
        run("report", "webhook", "--html", report, cwd=CHANGES)
        page.goto(report.as_uri())
        timeline = page.locator("#timeline").bounding_box()
        top = {"x": 0, "y": 0, "width": 1100, "height": timeline["y"] + timeline["height"] + 16}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=top)
        with jaeger() as server:
            stderr = run("send", "examples", *server.flags, cwd=ROOT).stderr
            server.wait_for_what_was_sent()
            page.set_viewport_size({"width": 1400, "height": 560})
            page.goto(re.findall(rf"{server.ui_url}/trace/\w+", stderr)[1])
            page.wait_for_selector(".SpanBar--bar")
            page.screenshot(path=IMAGES / "jaeger.png")
