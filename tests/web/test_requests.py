"""The module's API, on a model that says what it is told to."""

import gzip
import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from support.browsers import NEEDS_MODULE, SITE, Refusal
from support.servers import serve, user

pytestmark = NEEDS_MODULE
DEVICES = ["cpu", "webgpu"]
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
STREAM = "return Array.fromAsync(await model.chat.completions.create({ ...request, stream: true }));"


@pytest.mark.parametrize("device", DEVICES)
def test_answers_are_the_servers_whole_and_streamed(tab, scripted, device):
    tab.open(scripted, device=device)
    requests = [{"messages": user("Why?")}, {"messages": user("Look!"), "tools": TOOLS}]
    with serve(scripted, "--threads", 1) as server:
        for request in [*requests, {"messages": user("On"), "max_completion_tokens": 3}]:
            theirs = ChatCompletion.model_validate(server.post("/v1/chat/completions", **request))
            ours = ChatCompletion.model_validate(tab.call("chat.completions.create", {"model": "any", **request}))
            unnamed = {"message": {"tool_calls": {"__all__": {"id"}}}}
            assert ours.choices[0].model_dump(exclude=unnamed) == theirs.choices[0].model_dump(exclude=unnamed)
            assert ours.usage.total_tokens == theirs.usage.total_tokens

            streamed = tab.run(STREAM, request={**request, "stream_options": {"include_usage": True}})
            *chunks, last = map(ChatCompletionChunk.model_validate, streamed)
            deltas, message = [chunk.choices[0].delta for chunk in chunks], ours.choices[0].message
            assert "".join(delta.content or "" for delta in deltas) == (message.content or "")
            calls = [call.function.model_dump() for delta in deltas for call in delta.tool_calls or []]
            assert calls == [call.function.model_dump() for call in message.tool_calls or []]
            assert chunks[-1].choices[0].finish_reason == ours.choices[0].finish_reason
            assert last.usage.completion_tokens == ours.usage.completion_tokens


@pytest.mark.parametrize("device", DEVICES)
def test_an_endless_answer_ends_by_abort_or_break_and_frees_its_place(tab, scripted, device):
    tab.open(scripted, device=device, parallel=1)
    script = """const stop = new AbortController();
        const stream = await model.chat.completions.create({ messages, stream: true }, { signal: stop.signal });
        for await (const _ of stream) {
            if (aborts) stop.abort(); else break;
        }"""
    with pytest.raises(Refusal, match="AbortError"):
        tab.run(script, messages=user("Go on"), aborts=True)
    tab.run(script, messages=user("Go on"), aborts=False)
    assert tab.say("Why?") == "It is **blue** 🦙"


@pytest.mark.parametrize("device", DEVICES)
def test_requests_run_together_and_closing_fails_what_is_left(tab, scripted, device):
    tab.open(scripted, device=device)
    script = """const ask = (content) => model.chat.completions.create({ messages: [{ role: "user", content }] });
        const endless = ask("Go on").catch((error) => error.code);
        const answer = await ask("Why?");
        model.close();
        return [answer.choices[0].message.content, await endless, await ask("Why?").catch((error) => error.code)];"""
    assert tab.run(script) == ["It is **blue** 🦙", "interrupted", "interrupted"]


def test_a_schema_constrains_the_answer(tab, scripted):
    tab.open(scripted)
    schema = {"type": "object", "properties": {"n": {"const": 1.5}}, "required": ["n"], "additionalProperties": False}
    wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    assert json.loads(tab.say("Go", response_format=wanted, max_tokens=200)) == {"n": 1.5}


def test_bad_requests_are_named_and_the_model_goes_on(tab, scripted):
    tab.open(scripted, context=256)
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    for text, request, cause in [
        ("x" * 300, {}, "context_full: prompt is too long"),
        ("Why?", {"temprature": 1}, "bad_input: .*temprature"),
        ("Why?", {"logit_bias": {"7": float("-inf")}}, "bad_input: 7 cannot be -Infinity"),
        ("Why?", {"stream_options": {"include_usgae": True}}, "bad_input: .*include_usgae"),
        ("Why?", {"logprobs": True}, "bad_input: .*logprobs"),
        (image, {}, "bad_input: .*images"),
    ]:
        with pytest.raises(Refusal, match=cause):
            tab.chat(text, **request)
    assert tab.say("Why?") == "It is **blue** 🦙"


def test_bad_options_and_files_are_named(plain_tab, scripted):
    for options, cause in [
        ({"device": "cuda"}, "no device 'cuda'"),
        ({"threads": 2}, "cross-origin isolated"),
        ({"quantize": "q8_0"}, "quantize is not supported"),
        ({"draft": "mtp"}, "draft model is not supported"),
        ({"sha256": "sha256:ab"}, "64 hexadecimal digits"),
        ({"contxt": 1}, "contxt"),
    ]:
        with pytest.raises(Refusal, match=f"bad_input: .*{cause}"):
            plain_tab.open(scripted, **options)
    with pytest.raises(Refusal, match=r"not_found: .*no config.json"):
        plain_tab.open(scripted / "model.safetensors")
    with pytest.raises(Refusal, match=r"bad_input: .*config.json.*GGUF"):
        plain_tab.open(scripted / "config.json")


def test_auto_never_takes_a_software_gpu(tab, scripted):
    assert "swiftshader" in tab.open(scripted, device="webgpu")["hardware"].lower()
    assert tab.open(scripted)["device"] == "cpu"


def in_worker(tab, script):
    next(worker for worker in reversed(tab.page.workers) if worker.url.endswith("/worker.js")).evaluate(script)


def test_a_lost_gpu_fails_each_request_and_the_model_opens_again(tab, scripted):
    tab.open(scripted, device="webgpu")
    lose = """() => {
        const { createCommandEncoder } = GPUDevice.prototype;
        let left = 12;
        GPUDevice.prototype.createCommandEncoder = function () {
            if (--left === 0) this.destroy();
            return createCommandEncoder.call(this);
        };
    }"""
    in_worker(tab, lose)
    for text in ("Go on", "Why?"):
        with pytest.raises(Refusal, match=r"device_lost: the GPU was lost .*open the model again"):
            tab.chat(text)
    tab.open(scripted, device="webgpu")
    assert tab.say("Why?") == "It is **blue** 🦙"


def test_a_gpu_that_runs_out_of_memory_says_so(tab, scripted):
    tab.open(scripted, device="webgpu")
    # A software adapter has the machine's memory, so the second scope that is popped reports what a full card's would.
    exhaust = """() => {
        let popped = 0;
        GPUDevice.prototype.popErrorScope = async () => (++popped === 2 ? new GPUOutOfMemoryError("") : null);
    }"""
    in_worker(tab, exhaust)
    with pytest.raises(Refusal, match=r"out_of_memory: .*too large for this GPU"):
        tab.chat("Why?")


def test_what_a_browser_fetches_is_under_two_megabytes():
    files = [path for path in (SITE / "ingot").glob("*.js")] + [SITE / "ingot" / "engine.wasm"]
    size = sum(len(gzip.compress(path.read_bytes())) for path in files)
    print(f"{size:,} bytes")
    assert size < 2_000_000
