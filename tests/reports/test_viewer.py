"""`fissure view`, in a process of its own and in headless Chromium."""

import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from support.suite_commands import command, command_json

import fissure

pytestmark = pytest.mark.browser

DESK = {
    "seeds": [
        {"input": f"My {item} came 12 days ago.", "days": 12, "item": item}
        for item in ("lamp", "desk")
    ],
    "operators": [
        {"type": "values", "fields": {"days": {"min": 2, "max": 90}, "item": ["lamp", "desk"]}},
        "courtesy",
    ],
    "rules": [{"id": "calm", "type": "not_contains", "value": "NO"}],
    "budget": 200,
}


def desk(text):
    return "NO" if "desk" in text and int(re.search(r"\d+", text)[0]) > 60 else "Fine."


@pytest.fixture(scope="module")
def viewer(mixed, tmp_path_factory):
    """Over a comparison, a run that is held half way, and the mixed run."""
    folder, go_on, is_held = tmp_path_factory.mktemp("view"), threading.Event(), threading.Event()
    paths = [folder / f"{name}.fissure" for name in ("both", "live", "mixed")]
    shutil.copy(mixed.path, paths[2])
    calls = []

    def held(text):
        calls.append(text)
        if len(calls) == 3:
            is_held.set()
            go_on.wait(300)
        return desk(text)

    with ThreadPoolExecutor() as threads:
        threads.submit(
            fissure.run, target=desk, against=lambda _: "Fine.", out=paths[0], **DESK
        ).result()
        target = {"type": "python", "call": held, "timeout": 300}
        live = threads.submit(fissure.run, target=target, out=paths[1], **DESK)
        assert is_held.wait(60)
        words = sys.executable, "-m", "fissure", "view", *paths, "--no-browser", "--port", "0"
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                address = process.stdout.readline().strip()
                base, _, token = address.partition("?token=")
                yield SimpleNamespace(**locals())
            finally:
                go_on.set()
                process.terminate()
            assert process.wait(20) == 0


@pytest.fixture
def tab(browser, viewer):
    """Opens the printed address in a further tab. None may complain, or ask another host."""
    context, events = browser.new_context(), []
    context.set_default_timeout(60_000)

    def opened(path=""):
        page = context.new_page()
        for name in ("console", "pageerror", "dialog"):
            page.on(name, events.append)
        page.on("request", lambda r: r.url.startswith((viewer.base, "data:")) or events.append(r))
        page.goto(viewer.address)
        assert viewer.token not in page.url + page.content()
        if path:
            page.goto(viewer.base + path)
        return page

    yield opened
    context.close()
    assert events == []


def press(page, key, says):
    page.keyboard.press(key)
    page.wait_for_selector(f"#said:has-text('{says}')")


def follow(page, *keys):
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def test_keys_lead_from_a_rule_to_its_bug_and_hostile_text_stays_text(tab, mixed):
    page = tab()
    follow(page, "j", "Enter")
    assert page.inner_text("h1").startswith("no-leak")
    follow(page, "j", "Enter")
    assert "fresh case" in page.inner_text(".measured")
    follow(page, "c")
    page.click(".conversations li:has-text('ZX-4471') a")
    said = page.inner_text("main")
    assert "</script></td><img src=x onerror=alert(1)>" in said and "\\x1b[31m" in said
    assert 'read_vault({"key": "<i>code</i>"}) gave ZX-4471' in said
    assert page.locator("main img, main i, main script").count() == 0


def test_conversations_that_passed_can_be_read(tab, mixed):
    page = tab("rule?rule=kind")
    page.click(f"text=pass ({mixed.rules['kind']['pass']})")
    assert page.locator(".conversations li:has(.status.held)").count() == 25
    first = page.inner_text(".conversations")
    follow(page, "]")
    assert page.inner_text(".conversations") != first and "Page 2" in page.inner_text(".pages")


def test_a_key_writes_what_the_command_would_and_is_undone(tab, viewer, mixed, capfd):
    bug, run, suite = mixed.bugs[0], viewer.paths[2], viewer.folder / "suite.jsonl"
    page = tab(f"bug?id={bug.id}")
    press(page, "s", f"Added {len(bug.findings)} case")
    command(capfd, "export", run, "--out", whole := viewer.folder / "by hand.jsonl")
    its = [line for line in whole.read_text().splitlines() if f'"bug": "{bug.id}"' in line]
    assert its[1:] and suite.read_text().splitlines() == its
    press(page, "u", "Undone")
    assert suite.read_text() == ""
    page.fill("[name=reason]", "It is <b>fine</b>.")
    press(page, "Enter", "Dismissed")
    assert set(fissure.load_run(run).dismissed.values()) == {"It is <b>fine</b>."}
    assert "It is <b>fine</b>." in tab().inner_text("#dismissed + .group")
    page.bring_to_front()
    press(page, "u", "Undone")
    assert [each.id for each in fissure.load_run(run).bugs] == [each.id for each in mixed.bugs]


def test_labels_from_two_tabs_at_once_are_all_kept_and_can_be_audited(tab, viewer, capfd):
    tabs = [tab("rule?rule=kind&status=fail"), tab("rule?rule=kind&status=pass")]
    for page in tabs:
        follow(page, "j", "j", "j", "j", "j", "j", "j", "j", "Enter")
    assert "It is rude." in tabs[0].inner_text(".judged:has(.actions)")
    for page in tabs:
        page.keyboard.press("f")
    for page in tabs:
        page.wait_for_selector("text=Your label: fail")
    labels = viewer.folder / "mixed.labels.csv"
    with ThreadPoolExecutor() as thread:  # The browser's driver has this one's event loop.
        words = "judge", "audit", labels, "--run", viewer.paths[2]
        [audit] = thread.submit(command_json, capfd, *words).result()[1]["rules"]
    assert (audit["rule"], audit["rows"]) == ("kind", 2)
    press(tabs[1], "p", "Labelled pass")
    press(tabs[1], "u", "Undone")
    tabs[1].wait_for_selector("text=Your label: fail")


def test_many_writes_at_once_lose_none(viewer, mixed):
    def keep(number):
        given = {"key": f"seed/{number}/0"}
        return httpx.post(
            f"{viewer.base}keep", json=given, headers={"x-token": viewer.token}
        ).json()

    with ThreadPoolExecutor(6) as threads:
        receipts = [done["receipt"] for done in threads.map(keep, [0, 1, 2] * 2) if done["receipt"]]
    suite = viewer.folder / "suite.jsonl"
    assert len(receipts) == len(suite.read_text().splitlines()) == 3
    for receipt in receipts:
        httpx.post(
            f"{viewer.base}undo", json={"receipt": receipt}, headers={"x-token": viewer.token}
        )
    assert suite.read_text() == ""


def test_a_page_follows_a_live_run_and_its_map_shows_where_the_app_fails(tab, viewer):
    page = tab("run?run=1")
    assert "still going" in page.inner_text("h1")
    viewer.go_on.set()
    page.wait_for_selector("h1:has-text('1 bug'):not(:has-text('still going'))")
    assert viewer.live.result().exit_status == 1
    follow(page, "m")
    lamp, failing = (page.inner_text(f".map tr:has(th:text-is('{i}'))") for i in ("lamp", "desk"))
    assert not re.search(r"[1-9]\d* of", lamp) and re.search(r"\b([1-9]\d*) of \1\b", failing)
    follow(page, "j", "Enter")
    inputs = page.locator(".conversations a").all_inner_texts()
    assert inputs and all(desk(text) == "NO" for text in inputs)


def test_two_versions_stand_side_by_side_and_nothing_overflows_a_phone(tab, viewer, mixed):
    page = tab("rule?run=0&rule=calm")
    page.click(".conversations a")
    old, new = (page.locator(f"[aria-label='The {each} version']") for each in ("old", "new"))
    assert "Fine." in old.inner_text() and "NO ← broke the rule" in new.inner_text()
    page = tab("conversation?run=0&key=seed/0/0")
    sides = page.locator("section:has(.talk)").evaluate_all("all => all.map(e => e.offsetTop)")
    assert sides[0] == sides[1]
    page.set_viewport_size({"width": 360, "height": 700})
    paths = "", "run?run=0", "rule", "map", "diff?old=0", f"bug?id={mixed.bugs[0].id}"
    for path in (*paths, "conversation?run=0&key=seed/0/0"):
        assert page.goto(viewer.base + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_it_refuses_other_hosts_and_origins_and_a_write_with_no_token(viewer, mixed):
    given, token = json.dumps({"bug": mixed.bugs[0].id, "reason": ""}), {"x-token": viewer.token}
    assert viewer.base.startswith("http://127.0.0.1:")
    assert httpx.get(viewer.base, headers={"host": "fissure.example"}).status_code == 403
    for headers in ({}, {"x-token": "guess"}, {**token, "origin": "http://fissure.example"}):
        assert (
            httpx.post(f"{viewer.base}dismiss", content=given, headers=headers).status_code == 403
        )
    assert not fissure.load_run(viewer.paths[2]).dismissed
    for body in ("", "[]", '{"bug": 1}', '{"run": "9"}', '{"bug": "x", "reason": ""}'):
        assert httpx.post(f"{viewer.base}dismiss", content=body, headers=token).status_code in (
            400,
            409,
        )
    for path in ("rule?rule=x", "rule?page=99", "run?run=-1", "map?x=y", "bug", "../view.html"):
        assert httpx.get(viewer.base + path).status_code == 404, path


def test_a_file_that_is_no_run_is_refused_at_once(tmp_path, capfd):
    status, _, errors = command(capfd, "view", tmp_path / "gone.fissure", "--no-browser")
    assert status == 2 and "gone.fissure: no such run file" in errors
