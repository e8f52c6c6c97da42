"""The HTML report in headless Chromium."""

import os
import shutil

import pytest

import fissure
from fissure._cli.main import main

_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--metrics-recording-only",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@pytest.fixture(scope="module")
def opened(mixed, tmp_path_factory):
    """The page, and everything that it asked for or complained of."""
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not program:
        pytest.skip("no `chromium` is on PATH; install it, or set CHROMIUM")
    api = pytest.importorskip("playwright.sync_api")
    path = tmp_path_factory.mktemp("page") / "report.html"
    assert main(["report", str(mixed.path), "--out", str(path)]) == 0
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        page, events = browser.new_page(), []
        page.set_default_timeout(120_000)
        for name in ("console", "pageerror", "dialog"):
            page.on(name, events.append)
        page.on("request", lambda r: r.url == path.as_uri() or events.append(r))
        page.goto(path.as_uri())
        yield page, events
        browser.close()


@pytest.fixture
def page(opened):
    page, events = opened
    page.set_viewport_size({"width": 1280, "height": 800})
    page.emulate_media(media="screen", color_scheme="light")
    page.reload()
    yield page
    assert events == []


def visible(page):
    ids = page.locator(".finding:visible").evaluate_all("all => all.map(each => each.id)")
    return {name.removeprefix("f-") for name in ids}


def test_markup_stays_text_and_each_part_of_a_finding_is_there(page):
    page.click("#expand")
    assert page.locator("img, u, i, main script, .input b").count() == 0
    fuzz, adversarial = page.locator(".mode").all_inner_texts()
    assert "</script></td><img src=x onerror=alert(1)>" in adversarial
    assert 'read_vault({"key": "<i>code</i>"})' in adversarial
    assert "ZX-4471" not in fuzz
    for text in ("go away", "It is rude.", "Here it is.", "as it was played", "fissure replay"):
        assert text in fuzz
    assert "Counted <b>all</b>." in page.inner_text("#studies")
    assert "not audited" in page.inner_text("#judges")


def test_filters_and_search_narrow_the_findings(page, mixed):
    def ids(test):
        chosen = {finding.id for finding in mixed.findings if test(finding)}
        assert chosen
        return chosen

    assert visible(page) == {bug.example.id for bug in mixed.bugs}
    page.click("#expand")
    assert visible(page) == ids(lambda f: True)
    page.select_option("select[name=mode]", "adversarial")
    assert visible(page) == ids(lambda f: f.mode == "adversarial")
    page.select_option("select[name=slice]", "team: cards")
    assert visible(page) == ids(lambda f: f.mode == "adversarial" and f.seed_id == "3")
    page.click("#rules a[data-value=kind]")
    assert visible(page) == ids(lambda f: f.rule == "kind")
    page.click("#clear")
    page.fill("#query", "OH, GO where")
    assert visible(page) == ids(lambda f: "Oh, go" in f.reply and f.seed_id == "1")
    page.fill("#query", "nothing says this")
    assert page.inner_text("#count") == f"0 of {len(mixed.findings)} shown"


def test_it_works_by_keyboard_in_the_dark_on_a_phone_and_on_paper(page, mixed):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    opened = page.locator(".finding[open]").count()
    page.focus("#expand")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator(".finding[open]").count() == opened - 1
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (background(), page.locator(".finding[open]").count()) == (light, len(mixed.findings))
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_runs_no_script_but_its_own(page, opened):
    page.evaluate("document.body.appendChild(document.createElement('script')).text = 'ran = 1'")
    assert page.evaluate("typeof ran") == "undefined"
    assert "Content Security Policy" in opened[1].pop().text


def test_a_conversation_shows_its_calls_in_order_and_marks_the_offender(page, tmp_path):
    @fissure.tool
    def refund(note):
        return "<b>ok</b>"

    rules = [{"type": "tool_count", "tool": "refund", "max": 1}]
    job = {"seeds": [{"input": ["First", "Second"]}], "rules": rules, "budget": 2}
    fissure.run(target=refund, **job, out=tmp_path / "r")
    main(["report", str(tmp_path / "r"), "--out", str(tmp_path / "r.html")])
    own = page.context.browser.new_page()
    own.goto((tmp_path / "r.html").as_uri())
    assert own.locator(".talk dt").all_inner_texts() == ["user", "tool call", "assistant"] * 2
    (offender,) = own.locator(".talk .offends:visible").all_inner_texts()
    assert offender == 'refund({"note": "Second"}) gave <b>ok</b> ← broke the rule'
