"""Running a server: who may call it, its queue, clients that leave, its models' memory and files, and stopping it."""

import contextlib
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest
from support.program import refusal
from support.scripted_models import scripted_model
from support.servers import eventually, serve, user

CHAT = "/v1/chat/completions"
LONG_CONTEXT = 200_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("models") / "m", {"1": ["first"]}, context=LONG_CONTEXT)


@pytest.fixture(scope="module")
def server(model):
    with serve(
        model, "--threads", 1, "--parallel", 1, "--queue", 1, "--allow-origin", "https://app.example"
    ) as running:
        yield running


def abandonable(server, **body):
    """A request whose answer is not read."""
    payload = json.dumps(body)
    head = (
        f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(payload)}"
    )
    connection = socket.create_connection(("127.0.0.1", server.port))
    connection.sendall(f"{head}\r\n\r\n{payload}".encode())
    return connection


def has(server, running, waiting):
    return (server.metric("vllm:num_requests_running"), server.metric("vllm:num_requests_waiting")) == (
        running,
        waiting,
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("text", ["decoding", "p" * (LONG_CONTEXT // 2)], ids=["decoding", "prefilling"])
def test_the_queue_is_bounded_and_a_client_that_leaves_frees_its_place(server, text, stream):
    aborted = server.metric("vllm:request_success_total", "abort")
    with abandonable(server, messages=user(text), stream=stream):
        eventually(lambda: has(server, 1, 0))
        with abandonable(server, messages=user("queued"), stream=stream):
            eventually(lambda: has(server, 1, 1))
            assert server.post(CHAT, 429, messages=user("1"))["error"]["type"] == "rate_limit_error"
            assert server.http.get("/health").status_code == 200
        eventually(lambda: has(server, 1, 0))
    eventually(lambda: has(server, 0, 0))
    assert server.metric("vllm:request_success_total", "abort") == aborted + 2
    assert server.say("1") == "first"


def test_a_stream_that_waits_shows_signs_of_life(server):
    with abandonable(server, messages=user("endless")):
        eventually(lambda: has(server, 1, 0))
        with server.http.stream("POST", "/v1/messages", json={"messages": user("1"), "stream": True}) as stream:
            events = (line for line in stream.iter_lines() if line.startswith("event:"))
            assert [next(events), next(events)] == ["event: message_start", "event: ping"]
    eventually(lambda: has(server, 0, 0))


def test_a_long_prompt_does_not_stall_a_stream(model):
    with serve(model, "--threads", 1) as server, abandonable(server, messages=user("endless")):
        eventually(lambda: has(server, 1, 0))
        with abandonable(server, messages=user("p" * (LONG_CONTEXT - 99))):
            eventually(lambda: has(server, 2, 0))
            before = server.metric("vllm:generation_tokens_total")
            eventually(lambda: server.metric("vllm:generation_tokens_total") > before + 20)
            assert server.metric("vllm:time_to_first_token_seconds_count") == 1


def test_requests_that_outgrow_the_memory_together_all_end(model):
    with serve(model, "--memory", "2MB", "--threads", 1) as server:
        tokens = server.http.get("/v1/models").json()["data"][0]["max_model_len"] // 2
        answer = server.post("/v1/completions", prompt=list("abcd"), max_tokens=tokens)
        assert [choice["text"] for choice in answer["choices"]] == ["z" * tokens] * 4


def test_other_prompts_between_turns_do_not_evict_a_conversation(model):
    with serve(model, "--threads", 1) as server:
        server.say("c" * 600 + "1")
        for title in "tuv":
            server.say(title * 200 + "1")
        assert (
            server.post(CHAT, messages=user("c" * 600 + "+1"))["usage"]["prompt_tokens_details"]["cached_tokens"] >= 500
        )


def test_other_sites_are_kept_out(server):
    def status(**headers):
        return server.http.post(CHAT, json={"messages": user("1")}, headers=headers).status_code

    assert status(Host="rebound.example") == status(Host="127.0.0.1.example") == 403
    assert status(Origin="https://other.example") == status(Origin="null") == 403
    assert status(Origin=server.url) == status(Origin="https://app.example") == status(Host="[::1]:80") == 200
    assert status(**{"Content-Type": "text/plain"}) == 415
    asked = server.http.options(CHAT, headers={"Origin": "https://app.example"})
    assert asked.headers["Access-Control-Allow-Origin"] == "https://app.example"
    assert "Access-Control-Allow-Origin" not in server.http.get("/v1/models").headers


def test_bad_bodies_are_refused_and_prompts_are_not_logged(server):
    def refused(content):
        response = server.http.post(CHAT, content=content, headers={"Content-Type": "application/json"})
        return response.status_code, response.json()["error"]["message"]

    for content, status, cause in [
        (b'{"messages": secret', 400, "not valid JSON"),
        (b'"\xff"', 400, "not valid JSON"),
        (b"[]", 400, "must be an object"),
        (b"[" * 1000, 400, "nested more than 128"),
        (b" " * (33 << 20), 413, "larger than"),
    ]:
        assert refused(content)[0] == status
        assert cause in refused(content)[1]
    assert server.say("secret 1") == "first"
    assert (server.http.get("/secret").status_code, server.http.get(CHAT).status_code) == (404, 405)
    assert "secret" not in server.log.read_text()


def test_a_key_guards_the_routes_and_keeps_caches_apart(model):
    assert "needs --api-key" in refusal("serve", model, "--host", "0.0.0.0")
    with serve(model, "--api-key", "a", "--api-key", "b", "--threads", 1) as server:
        assert {server.http.get(path).status_code for path in ("/metrics", "/v1/models", "/api/tags", "/none")} == {401}
        assert {server.http.get(path).status_code for path in ("/health", "/")} == {200}
        request = {"model": "m", "max_tokens": 5, "messages": user("x" * 99 + "1")}
        with pytest.raises(openai.AuthenticationError):
            server.openai("wrong").chat.completions.create(**request)
        with pytest.raises(anthropic.AuthenticationError):
            server.anthropic("wrong").messages.create(**request)
        assert server.openai("a").chat.completions.create(**request).choices[0].message.content == "first"
        assert server.anthropic("b").messages.create(**request).usage.cache_read_input_tokens == 0
        assert server.anthropic("a").messages.create(**request).usage.cache_read_input_tokens > 99


def test_a_port_in_use_is_an_error(server, model):
    assert "Address already in use" in refusal("serve", model, "--port", server.port)


def test_models_take_turns_within_the_memory(tmp_path):
    folders = [scripted_model(tmp_path / name, {"1": [name * 2]}) for name in "ab"]
    with serve(folders[0], f"named={folders[1]}", "--memory", "2MB", "--threads", 1) as server:

        def loaded():
            return [model["id"] for model in server.http.get("/v1/models").json()["data"] if model["loaded"]]

        assert loaded() == ["a"]
        assert (server.say("1", model="named"), loaded()) == ("bb", ["named"])
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda name: server.say("1", model=name), ["a", "named"] * 6)) == ["aa", "bb"] * 6
        unlisted = scripted_model(tmp_path / "c", {})
        assert "not found" in server.post(CHAT, 404, model=str(unlisted), messages=user("1"))["error"]["message"]


def test_a_small_memory_shortens_the_context_and_says_so(model):
    with serve(model, "--memory", "2MB", "--threads", 1) as server:
        context = server.http.get("/v1/models").json()["data"][0]["max_model_len"]
        assert 1000 < context < 2e6 / 128  # a token's keys and values take 128 bytes
        assert f"> {context} maximum" in server.post(CHAT, 400, messages=user("x" * context))["error"]["message"]


@contextlib.contextmanager
def in_progress(server, tokens=3000):
    """A stream that has begun, and must then arrive whole."""
    stream = server.openai().chat.completions.create(model="m", messages=user("z"), max_tokens=tokens, stream=True)
    yield
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "z" * tokens


@pytest.mark.parametrize("memory", [(), ("--memory", "2MB")])
def test_a_new_file_replaces_a_model_without_dropping_a_request(tmp_path, memory):
    versions = [scripted_model(tmp_path / name, {"1": [name]}) for name in ("old", "new", "bad")]
    (versions[2] / "model.safetensors").write_bytes(b"half")

    def point_at(folder):
        os.symlink(folder, tmp_path / "next")
        os.replace(tmp_path / "next", tmp_path / "m")

    point_at(versions[0])
    with serve(tmp_path / "m", "--threads", 1, *memory) as server:
        assert server.say("1") == "old"
        with in_progress(server):
            point_at(versions[1])
            assert server.say("1") == "new"
        point_at(versions[2])
        assert server.say("1") == "new"
        assert "stays as it was" in server.log.read_text()


def test_sigterm_finishes_what_has_begun_and_refuses_the_rest(model):
    with serve(model, "--threads", 1) as server:
        with in_progress(server), abandonable(server, messages=user("endless")):
            eventually(lambda: server.metric("vllm:time_to_first_token_seconds_count") == 2)
            server.process.terminate()
            eventually(lambda: server.http.get("/health").status_code == 503)
            server.post(CHAT, 503, messages=user("1"))
        assert server.process.wait(60) == 0
