"""Pages in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
OTHER_HOST = "elsewhere.invalid"  # a second name for a test's own server
VIEWS = [(360, "screen"), (800, "screen"), (1100, "screen"), (1440, "screen"), (700, "print")]
# A matrix may scroll, as its names stay in view. Nothing else may be cut off or leave the page.
CUT_OFF = """async () => {
  await new Promise(requestAnimationFrame);
  const width = document.documentElement.clientWidth;
  const parts = "html, .table:not(.matrix) .scroll, figure, .key-figures div, .ribbon";
  return [...document.querySelectorAll(parts)]
    .filter((part) => part.scrollWidth > part.clientWidth + 1
                      || part.getBoundingClientRect().right > width + 1)
    .map((part) => part.ariaLabel || part.outerHTML.slice(0, 80));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        args = [*QUIET.split(), f"--host-resolver-rules=MAP {OTHER_HOST} 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=path, args=args)


@contextmanager
def opened(browser, path):
    """The open page, which must raise no message or dialog and ask for no other file."""
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(str(happened)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert set(events) == {path.as_uri()}


def cut_off(page):
    """What does not fit a phone, a tablet, a laptop, a desktop or paper, with all parts open."""
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    found = {}
    for width, media in VIEWS:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        if parts := page.evaluate(CUT_OFF):
            found[width] = parts
    return found
