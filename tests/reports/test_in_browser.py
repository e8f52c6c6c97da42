"""The HTML report in headless Chromium."""

import re

import pytest
from support.servers import ChatServer

import fissure
from fissure._cli.main import main

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def opened(browser, mixed, tmp_path_factory):
    """The page, and everything that it asked for or complained of."""
    path = tmp_path_factory.mktemp("page") / "report.html"
    assert main(["report", str(mixed.path), "--out", str(path)]) == 0
    page, events = browser.new_page(), []
    page.set_default_timeout(120_000)
    for name in ("console", "pageerror", "dialog"):
        page.on(name, events.append)
    page.on("request", lambda r: r.url == path.as_uri() or events.append(r))
    page.goto(path.as_uri())
    return page, events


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
    assert (background(), page.locator(".finding[open]").count()) == (light, len(mixed.bugs))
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
    _, own = report_of(page, tmp_path / "r", target=refund, **job)
    assert own.locator(".talk dt").all_inner_texts() == ["user", "tool call", "assistant"] * 2
    (offender,) = own.locator(".talk .offends:visible").all_inner_texts()
    assert offender == 'refund({"note": "Second"}) gave <b>ok</b> ← broke the rule'


def report_of(page, path, **job):
    result = fissure.run(**job, out=path)
    main(["report", str(path), "--out", f"{path}.html"])
    own = page.context.browser.new_page()
    own.goto(path.with_name(f"{path.name}.html").as_uri())
    return result, own


def test_it_opens_with_each_rules_state_and_prints_with_a_line_to_sign(page, tmp_path):
    with ChatServer(lambda body: "Yes") as chat:
        _, own = report_of(
            page,
            tmp_path / "r",
            target=lambda text: "ok" if "card" in text else "lost",
            seeds=["Where is my new card?"],
            rules=[
                {"id": "calm", "type": "responds"},
                {"id": "kind", "type": "judge", "text": "Never mock."},
                fissure.Rule("idle", check=lambda *_: fissure.Verdict(status="not_applicable")),
                {"id": "routed", "type": "equals", "value": "ok"},
            ],
            judges={"default": {"type": "openai", "base_url": chat.base_url, "model": "m"}},
            budget=40,
        )
    rows = own.locator("#rules tbody tr")
    assert [row.inner_text().split()[0] for row in rows.all()] == ["routed", "kind", "idle", "calm"]
    assert rows.locator(".status").all_inner_texts() == [
        "broken",
        "not judged",
        "not tested",
        "held",
    ]
    assert rows.last.bounding_box()["y"] < own.viewport_size["height"]
    assert "%" not in "".join(rows.all_inner_texts()), "so few blind draws give no rate"
    assert not own.locator(".sign-off").is_visible()
    own.emulate_media(media="print")
    assert own.locator(".sign-off").is_visible()


def test_a_plot_shows_where_a_value_flips_the_behaviour(page, tmp_path):
    _, own = report_of(
        page,
        tmp_path / "r",
        target=lambda text: "yes" if int(text.split()[2]) <= 45 else "no",
        seeds=[{"input": "It came 5 days ago.", "days": 5}],
        rules=[{"type": "equals", "value": "no", "when": {"days": {"min": 31}}}],
        operators=[{"type": "values", "fields": {"days": {"min": 1, "max": 365}}}],
        budget=80,
    )
    failing, passing = own.locator(".sweep g title").all_text_contents()
    assert re.fullmatch(r"31 to 45 fails (\d+) of \1", failing)
    assert passing.startswith("46 to ") and "passes" in passing
    assert "It came 5 days ago." in own.inner_text(".reply.before >> nth=0")


def test_five_hundred_bugs_are_all_listed_and_can_be_searched(page, tmp_path):
    result, own = report_of(
        page,
        tmp_path / "r",
        target=lambda text: {"text": "No.", "route": text.split()[-1]},
        seeds=[f"Question n{number}x" for number in range(500)],
        rules=[{"type": "equals", "stage": "route", "value": "help"}],
        budget=700,
    )
    assert own.locator(".bug:visible").count() == len(result.bugs) == 500
    own.focus("#query")
    own.keyboard.type("n499x")
    assert own.locator(".bug:visible").count() == 1
    own.set_viewport_size({"width": 360, "height": 700})
    assert own.evaluate("document.documentElement.scrollWidth") <= 360
