"""Images through each of the server's protocols, and its cache."""

import base64

import pytest
from support.servers import serve, user
from support.vision_models import encoded, picture, seeing

CHAT, GREEDY = "/v1/chat/completions", {"temperature": 0}
IMAGE, OTHER = picture(300, 260), picture(300, 260, 1)


def base64_of(image):
    return base64.b64encode(image if isinstance(image, bytes) else encoded(image)).decode()


def url_of(image):
    return f"data:image/png;base64,{base64_of(image)}"


def question(image, text="Well?", **options):
    return user([{"type": "image_url", "image_url": {"url": url_of(image), **options}}, {"type": "text", "text": text}])


@pytest.fixture(scope="module", params=["qwen35", "gemma3"])
def served(request):
    with serve(seeing(request.param).folder, "--threads", 1, "--kv", "f32") as server:
        yield seeing(request.param), server


def test_every_protocol_gives_transformers_answer(served):
    model, server = served
    tokens = model.chat_tokens(IMAGE, "Well?")
    length, name = len(tokens), model.folder.name
    for _ in range(5):
        tokens.append(int(model.logits(tokens, [IMAGE])[-1].argmax()))
    expected = model.tokenizer.decode(tokens[length:])

    chat = server.openai().chat.completions.create(model=name, messages=question(IMAGE), max_tokens=5, **GREEDY)
    assert (chat.choices[0].message.content, chat.usage.prompt_tokens) == (expected, length)
    parts = [
        {"type": "input_image", "image_url": url_of(IMAGE), "detail": "auto"},
        {"type": "input_text", "text": "Well?"},
    ]
    response = server.openai().responses.create(model=name, input=user(parts), max_output_tokens=5, **GREEDY)
    assert response.output_text == expected
    source = {"type": "base64", "media_type": "image/png", "data": base64_of(IMAGE)}
    blocks = [{"type": "image", "source": source}, {"type": "text", "text": "Well?"}]
    message = server.anthropic().messages.create(model=name, messages=user(blocks), max_tokens=5, extra_body=GREEDY)
    assert message.content[0].text == expected
    options = {"num_predict": 5, **GREEDY}
    asked = [{"role": "user", "content": "Well?", "images": [encoded(IMAGE)]}]
    assert server.ollama().chat(name, asked, options=options).message.content == expected
    assert server.ollama().generate(name, "Well?", images=[encoded(IMAGE)], options=options).response == expected
    assert "vision" in server.ollama().show(name).capabilities


def test_a_follow_up_reuses_its_image_and_no_other_does(served):
    model, server = served
    text = "A question that is long enough to fill the page that the image ends in, and to begin the next one."

    def ask(messages):
        reply = server.post(CHAT, messages=messages, max_tokens=1, logprobs=True, top_logprobs=3, **GREEDY)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]

    first, end = ask(question(IMAGE, text))[1], len(model.chat_tokens(IMAGE))
    assert ask([*question(IMAGE, text), {"role": "assistant", "content": "Yes."}, *user("Why?")])[0] > end - 16
    cached, other = ask(question(OTHER, text))
    assert cached <= len(model.tokens("<|im_start|>user\n\n\n")) + 1
    assert other != first == ask(question(IMAGE, text))[1]


def test_a_marker_in_a_users_text_is_only_text(served):
    model, server = served
    counts = [server.post(CHAT, messages=question(IMAGE, text), max_tokens=1) for text in (model.marker, "x")]
    assert counts[0]["usage"]["prompt_tokens"] - counts[1]["usage"]["prompt_tokens"] == len(model.marker) - 1


def test_a_bad_image_fails_only_its_own_request(served):
    _, server = served
    for messages, cause in [
        (question(encoded(IMAGE)[:-500]), "messages[0].content[0].image_url.url: this PNG is corrupt"),
        (question(encoded(IMAGE, "GIF")), "a GIF"),
        (user([{"type": "image_url", "image_url": {"url": f"{server.url}/health"}}]), "fetches no address"),
    ]:
        assert cause in server.post(CHAT, 400, messages=messages)["error"]["message"]
    server.post(CHAT, messages=question(OTHER), max_tokens=1)
