import shutil

import pytest

QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic"
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=QUIET.split())
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a report, and fails if it asks for anything but itself, or logs or runs anything."""
    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))

    def visit(path):
        requests.clear()
        page.goto(path.as_uri())
        assert len([url for url in requests if not url.startswith("data:")]) == 1, requests
        assert not complaints
        assert page.locator("script, [onerror], [src]:not([src^='data:'])").count() == 0
        return page

    yield visit
    page.close()
