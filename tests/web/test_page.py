"""The static site."""

import re

from playwright.sync_api import expect
from support.browsers import NEEDS_MODULE, file_server, send

pytestmark = NEEDS_MODULE


def test_a_model_is_loaded_answers_stops_and_is_there_next_time(plain_tab, scripted, tmp_path):
    page = plain_tab.page
    with file_server(scripted.parent) as server:
        page.goto(f"{plain_tab.site}/?model={server.url}/scripted/")
        expect(page.get_by_role("button", name="Send")).to_be_disabled()
        page.screenshot(path=tmp_path / "start.png")
        server.cuts = [300_000]
        page.get_by_role("button", name="Load").click()
        expect(page.get_by_text("Downloading model.safetensors")).to_be_visible()
        page.screenshot(path=tmp_path / "loading.png")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("so far")).to_be_visible()
        page.get_by_role("button", name="Load", exact=True).click()
        expect(page.get_by_label("Model", exact=True)).to_have_value("scripted · CPU")
    send(page, "Why?")
    expect(page.locator(".answer strong")).to_have_text("blue")
    expect(page.locator(".status")).to_have_text(re.compile(r"6 tokens · [\d.]+ tokens/s"))
    page.screenshot(path=tmp_path / "chat.png")
    send(page, "Go on")
    expect(page.locator(".answer").last).to_contain_text("zzz")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".status").last).to_have_text("Stopped")

    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.reload()
    page.get_by_role("button", name="scripted", exact=True).click()
    send(page, "Why?")
    expect(page.locator(".answer strong")).to_have_text("blue")
    page.get_by_role("button", name="Models").click()
    expect(page.get_by_role("listitem")).to_have_count(1)
    page.screenshot(path=tmp_path / "phone.png")
    assert page.evaluate("() => [document.body, scroller].every((node) => node.scrollWidth <= 375)")
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("listitem")).to_have_count(0)


def test_files_can_be_chosen_and_an_error_is_shown(plain_tab, scripted):
    page = plain_tab.page
    page.goto(plain_tab.site)
    page.set_input_files("#files", scripted / "model.safetensors")
    expect(page.get_by_role("alert")).to_contain_text("no config.json")
    page.set_input_files("#files", list(scripted.iterdir()))
    send(page, "Why?")
    expect(page.locator(".answer strong")).to_have_text("blue")
