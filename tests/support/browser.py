from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.common import program

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium_page(width=1280, height=800, **options):
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        yield browser.new_page(viewport={"width": width, "height": height}, **options)
        browser.close()
