"""The chat page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support.browsers import chromium, send
from support.scripted_models import scripted_model
from support.servers import eventually, serve

MARKDOWN = """## A plan

Some **bold**, *slanted* and `a < b` text, a snake_case_name, and [a link](https://example.com).

1. First
   - nested
2. Second

```python
print("<b>a long line that will not fit on the screen of a phone, however it is held</b>")
```

| City | Days |
|---|---|
| Oslo | 3 |

> <img src=x onerror="document.title='ran'"> [trap](javascript:alert(1))
"""
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    scripts = {"?": ["<think>", "Let me <b>think</b>.", "</think>", MARKDOWN[:40], MARKDOWN[40:]]}
    models = (
        scripted_model(folder / "planner", scripts, context=200_000),
        scripted_model(folder / "other", {"?": ["No."]}),
    )
    with serve(*models, "--api-key", "k", "--threads", 1) as running:
        running.http.headers["x-api-key"] = "k"
        yield running


def open_page(browser, server, **options):
    page = browser.new_page(**options)
    page.goto(server.url)
    page.get_by_label("API key").fill("k")
    page.get_by_role("button", name="Connect").click()
    expect(page.get_by_label("Model")).to_have_value("planner")
    return page


def test_an_answer_is_markdown_and_its_text_stays_text(browser, server, tmp_path):
    page = open_page(browser, server, **PHONE)
    send(page, "What is the <i>plan</i>?")
    expect(page.locator(".status")).to_have_text(re.compile(r"6 tokens · [\d.]+ tokens/s"))
    texts = {
        "h2": "A plan",
        "strong": "bold",
        "em": "slanted",
        "ol ul li": "nested",
        "a": "a link",
        "td >> nth=0": "Oslo",
    }
    assert {selector: page.locator(f".answer {selector}").inner_text() for selector in texts} == texts
    assert "<img src=x" in page.locator("blockquote").inner_text()
    assert page.locator("#turns :is(img, b, i)").count() == 0
    expect(page.get_by_text("Let me <b>think</b>.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Let me <b>think</b>.")).to_be_visible()
    assert page.evaluate("() => [document.body, scroller].every((node) => node.scrollWidth <= 375)")

    page.screenshot(path=tmp_path / "phone.png")
    page.set_viewport_size({"width": 1100, "height": 800})
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=tmp_path / f"{scheme}.png")
        backgrounds.add(page.evaluate("() => getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_stop_models_errors_and_a_new_chat(browser, server):
    page = open_page(browser, server)
    page.get_by_label("Message").fill("Go on for ever")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text("zzz")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".status")).to_have_text("Stopped")
    eventually(lambda: server.metric("vllm:request_success_total", "abort") == 1)

    page.get_by_role("button", name="New chat").click()
    page.get_by_label("Model").select_option("other")
    send(page, "Well?")
    expect(page.locator(".answer")).to_have_text("No.")
    send(page, "x" * 5000)
    expect(page.get_by_role("alert")).to_contain_text("prompt is too long")
    expect(page.get_by_label("Message")).to_have_value("x" * 5000)


def test_an_image_can_be_pasted_or_dropped_and_taken_back(browser):
    from support.vision_models import encoded, picture, seeing

    give = """([kind, type, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "mine", { type }));
        const Type = kind === "paste" ? ClipboardEvent : DragEvent;
        document.dispatchEvent(new Type(kind, { clipboardData: data, dataTransfer: data }));
    }"""
    with serve(seeing("qwen35").folder, "--threads", 1, "--context", 64) as server:
        page, file = browser.new_page(), list(encoded(picture(64, 64)))
        page.goto(server.url)
        expect(page.get_by_label("Model")).to_have_value("seeing-qwen35")
        for kind, media in [("paste", "png"), ("drop", "png"), ("drop", "png"), ("drop", "gif")]:
            page.evaluate(give, [kind, f"image/{media}", file])
        expect(page.get_by_role("alert")).to_have_text("mine is not a PNG or a JPEG.")
        expect(page.get_by_title("Remove this image")).to_have_count(3)
        page.get_by_title("Remove this image").first.click()
        page.get_by_role("button", name="Send").click()
        expect(page.locator(".status")).to_contain_text("tokens/s")
        expect(page.locator(".user img")).to_have_count(2)
        prompt = seeing("qwen35").chat_tokens(picture(64, 64), picture(64, 64))
        expect(page.locator(".status")).to_contain_text(f"{64 - len(prompt)} tokens")
