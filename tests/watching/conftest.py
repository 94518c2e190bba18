import dataclasses
import shutil

import pytest

from hogwild_envs.scenes.generator import generate_house
from hogwild_envs.scenes.pack import write_pack
from watching.toys import HOSTILE_RUN, HOSTILE_SCENE, train_navigator

QUIET = (
    "--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-quic"
)


@pytest.fixture(scope="session")
def two_houses(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "houses.h5"
    houses = [generate_house("val", index, max_rooms=3) for index in range(2)]
    write_pack(path, [dataclasses.replace(houses[0], name=HOSTILE_SCENE), houses[1]])
    return path


@pytest.fixture(scope="session")
def navigator(tmp_path_factory, two_houses):
    """A finished run with four numbered checkpoints. Tests that write use `navigator_copy`."""
    run = tmp_path_factory.mktemp("runs") / HOSTILE_RUN
    train_navigator(run, two_houses, save_steps=1024, keep_checkpoints=10, trace=True)
    return run


@pytest.fixture
def navigator_copy(navigator, tmp_path):
    return shutil.copytree(navigator, tmp_path / "copy")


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
