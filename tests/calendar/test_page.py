"""The page in headless Chromium: `make test-browser`."""

import os
import shutil

import pytest

from tests.support.days import ago
from tests.support.wheels import nightly

pytestmark = pytest.mark.browser
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def page(cli, tmp_path, every_kind_of_day):
    from playwright.sync_api import sync_playwright

    cli("calendar torch torchvision --html page.html")
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    assert executable, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        opened = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        requests, complaints = [], []
        opened.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            opened.on(event, lambda what: complaints.append(what))
        opened.goto((tmp_path / "page.html").as_uri())
        assert opened.input_value("#python") != "3.9"  # The built-in history's, which has no set.
        opened.select_option("#python", "3.11")
        opened.select_option("#platform", "linux_x86_64")
        yield opened
        browser.close()
    assert (len(requests), complaints) == (1, [])


def day(page, back):
    return page.locator(f'[data-variant=cu130][data-date="{ago(back)}"]')


def test_a_day_shows_what_resolve_prints_and_copies_it(page, cli, index):
    day(page, 7).click()
    line = (
        f"resolve torch torchvision --date {ago(7)} --variant cu130 --python 3.11 --platform linux"
    )
    assert page.text_content("#requirements") == cli(line).out
    assert page.get_attribute("#wheels a", "href") == index.url_of(nightly(ago(7)))
    assert "listed" in page.text_content("#wheels")
    page.click("#copy")
    page.wait_for_selector("#copied:has-text('Copied')")
    assert page.evaluate("navigator.clipboard.readText()") == cli(line).out


def test_a_day_with_no_set_says_why_as_text(page):
    day(page, 3).click()
    assert f"pins torch==2.9.0.dev{ago(9):%Y%m%d}" in page.text_content("#notes")
    assert page.is_hidden("#copy")
    day(page, 6).click()
    assert "</script><img src=x" in page.text_content("#notes")
    assert page.locator("img").count() == 0


def test_marks_need_no_colour(page):
    assert "".join(day(page, back).text_content() for back in range(7, 0, -1)) == "#!.x!~#"
    assert "first of 2.10.0" in day(page, 1).get_attribute("aria-label")
    assert "Retired" in page.locator("section", has_text="cu128").text_content()


def test_choosing_another_target(page):
    day(page, 1).click()
    page.select_option("#python", "3.12")
    assert "no nightly" in page.text_content("#variants")
    page.select_option("#platform", "win_amd64")
    day(page, 1).click()
    assert "cp312-cp312-win_amd64" in page.text_content("#requirements")


@pytest.mark.parametrize("width", [375, 1280])
def test_by_keyboard(page, width):
    page.set_viewport_size({"width": width, "height": 600})
    page.focus("#platform")
    for key in ("Tab", "Tab", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert page.text_content("#title") == f"cu130 {ago(2)}: unverified set"
    assert 0 <= page.locator("#title").bounding_box()["y"] < 600
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.dataset.date") == str(ago(2))


def test_phone_width_in_light_and_dark(page):
    page.set_viewport_size({"width": 320, "height": 640})
    day(page, 1).click()
    assert page.is_visible("#copy")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
