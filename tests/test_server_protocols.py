"""The three protocols, through their own clients, on a model whose words are known."""

import json

import anthropic
import ollama
import openai
import pytest
from support.public_data import truth
from support.scripted_models import scripted_model, spelling
from support.servers import serve, user
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

CALLS = ["\n<think>", "Two cities.", "</think>", "\n\nLooking.\n", "<tool_", 'call>\n{"name": "weather", "argum']
CALLS += ['ents": {"city": "Oslo"}}\n</tool_call>\n<tool_call>', '{"name": "weather", "arguments": {"city": "Rome"}}']
CALLS += ["</tool_call>"]
SCRIPTS = {
    "1": ["alpha", " beta", " gamma"],
    "2": CALLS,
    "3": ["<think>", "Question: x", "\n</think>", "\n\n4"],
    "5": [
        '<tool_call>{"name": "files__read", "arguments": {}}</tool_call>',
        '<tool_call>{"name": "patch", "arguments": {"input": "a\\nb"}}</tool_call>',
    ],
    "6": ["<think> ", "one ", "two ", "three ", "four ", " </think>", "Done"],
    "7": ["<tool_call>", '\n{"name": "weather", "arguments": {"city": 7}}\n</tool_call>'],
}
PLACE = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "Tells it.", "parameters": PLACE}
TOOLS = [{"type": "function", "function": WEATHER}]
CITIES = [{"city": "Oslo"}, {"city": "Rome"}]
CHAT = "/v1/chat/completions"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(scripted_model(tmp_path_factory.mktemp("models") / "m", SCRIPTS), "--threads", 1) as running:
        yield running


def test_openai_chat_streams_what_it_answers_whole(server):
    chat, request = server.openai().chat.completions, {"model": "m", "messages": user("2"), "tools": TOOLS}
    whole = chat.create(**request)
    chunks = list(chat.create(**request, stream=True, stream_options={"include_usage": True}))
    deltas = [chunk.choices[0].delta for chunk in chunks[:-1]]
    message = whole.choices[0].message
    assert "".join(delta.content or "" for delta in deltas) == message.content == "Looking."
    assert (
        "".join(getattr(delta, "reasoning_content", "") for delta in deltas)
        == message.reasoning_content
        == "Two cities."
    )
    streamed = [call for delta in deltas for call in delta.tool_calls or []]
    assert [call.index for call in streamed] == [0, 1]
    for calls in (streamed, message.tool_calls):
        assert [json.loads(call.function.arguments) for call in calls] == CITIES
        assert calls[0].id != calls[1].id
    assert [chunk.choices[0].finish_reason for chunk in chunks[:-1]] == [None] * (len(chunks) - 2) + ["tool_calls"]
    assert whole.choices[0].finish_reason == "tool_calls"
    assert chunks[-1].usage.completion_tokens == whole.usage.completion_tokens == len(CALLS) + 1
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens - 1
    assert len(chat.create(**request, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert not chat.create(**request, tool_choice="none").choices[0].message.tool_calls


def test_anthropic_streams_what_it_answers_whole(server):
    tools = [{"name": "weather", "input_schema": PLACE, "cache_control": {"type": "ephemeral"}}]
    request = {
        "model": "any",
        "max_tokens": 50,
        "messages": user("2"),
        "tools": tools,
        "thinking": {"type": "adaptive"},
    }
    client = server.anthropic().beta.messages
    with client.stream(**request, extra_body={"context_management": {"edits": []}, "unheard_of": 1}) as stream:
        streamed = stream.get_final_message()
    for message in (streamed, client.create(**request)):
        thought, text, *calls = message.content
        assert (thought.thinking, text.text, [call.input for call in calls]) == ("Two cities.", "Looking.", CITIES)
        assert message.stop_reason == "tool_use"
    counted = client.count_tokens(model="any", messages=user("2"), tools=tools).input_tokens
    assert counted == streamed.usage.input_tokens + streamed.usage.cache_read_input_tokens


def test_ollama_streams_what_it_answers_whole(server):
    client, request = server.ollama(), {"model": "m", "messages": user("2"), "tools": TOOLS}
    for parts in (list(client.chat(**request, stream=True)), [client.chat(**request)]):
        assert "".join(part.message.content for part in parts) == "Looking."
        assert "".join(part.message.thinking or "" for part in parts) == "Two cities."
        assert [call.function.arguments for part in parts for call in part.message.tool_calls or []] == CITIES
        assert (parts[-1].done, parts[-1].done_reason) == (True, "stop")
    cut = client.generate("m", "1", raw=True, options={"num_predict": 2})
    assert (cut.response, cut.done_reason) == ("alpha beta", "length")
    assert [model.model for model in client.list().models] == [model.model for model in client.ps().models] == ["m"]
    assert client.show("m").modelinfo["llama.context_length"] == 4096


def test_responses_stream_what_they_answer_whole(server):
    client = server.openai().responses
    request = {"model": "m", "input": "2", "tools": [{"type": "function", **WEATHER}]}
    with client.stream(**request) as stream:
        events = list(stream)
    assert events[-1].type == "response.completed"
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    for thought, text, *calls in (done, events[-1].response.output, client.create(**request).output):
        assert (thought.summary, thought.content[0].text, text.content[0].text) == ([], "Two cities.", "Looking.")
        assert [json.loads(call.arguments) for call in calls] == CITIES
    assert client.create(model="m", input="1", max_output_tokens=1).incomplete_details.reason == "max_output_tokens"


def test_namespaced_and_custom_tools_can_be_called_beside_web_search(server):
    read = {"type": "function", "name": "read", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "namespace", "name": "files", "tools": [read]}, {"type": "web_search"}]
    first, second = server.post("/v1/responses", input="5", tools=[*tools, {"type": "custom", "name": "patch"}])[
        "output"
    ]
    assert (first["type"], first["namespace"], first["name"]) == ("function_call", "files", "read")
    assert (second["type"], second["input"]) == ("custom_tool_call", "a\nb")


def test_a_tool_round_trip_is_the_same_prompt_in_every_protocol(server):
    """With one salt, a prompt that is found whole in the cache is the prompt that came before."""
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    turn = {"role": "assistant", "content": "Wait.", "reasoning_content": "Hm.", "tool_calls": [call]}
    chat = [{"role": "system", "content": "S"}, *user("Q"), turn, {"role": "tool", "tool_call_id": "c", "content": "1"}]
    length = server.post(CHAT, messages=chat, tools=TOOLS, cache_salt="trip")["usage"]["prompt_tokens"]

    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Wait."}]
    blocks += [{"type": "tool_use", "id": "c", "name": "weather", "input": CITIES[0]}]
    result = [{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "1"}]}]
    usage = server.post(
        "/v1/messages",
        system=[{"type": "text", "text": "x-anthropic-billing-header: 123"}, {"type": "text", "text": "S"}],
        messages=[*user("Q"), {"role": "assistant", "content": blocks}, *user(result)],
        tools=[{"name": "weather", "description": "Tells it.", "input_schema": PLACE}],
        cache_salt="trip",
    )["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (1, length - 1)

    items = [*user("Q"), {"type": "reasoning", "summary": [], "encrypted_content": "Hm."}]
    items += [{"role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]}]
    items += [{"type": "function_call", "call_id": "c", **call["function"]}]
    items += [{"type": "function_call_output", "call_id": "c", "output": "1"}]
    request = {"instructions": "S", "input": items, "tools": [{"type": "function", **WEATHER}]}
    usage = server.post("/v1/responses", **request, cache_salt="trip")["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (length, length - 1)
    assert (
        server.post("/v1/responses", **request, cache_salt="other")["usage"]["input_tokens_details"]["cached_tokens"]
        == 0
    )


def test_stops_cut_the_text_and_spare_the_reasoning(server):
    assert server.say("1", stop="ta gam") == "alpha be"
    assert server.say("3", stop=["Question:"]) == "4"
    message = server.post("/v1/messages", messages=user("1"), stop_sequences=["beta"])
    assert (message["stop_reason"], message["stop_sequence"]) == ("stop_sequence", "beta")


@pytest.mark.parametrize(("cue", "reasoning"), [("3", "Question: x"), ("1", None)])
def test_a_schema_binds_the_answer_and_not_the_reasoning(server, cue, reasoning):
    shape = {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE}}
    message = server.post(CHAT, messages=user(cue), response_format=shape, max_tokens=99)["choices"][0]["message"]
    assert json.loads(message["content"]) == CITIES[0]
    assert message.get("reasoning_content") == reasoning


def test_regexes_grammars_and_forced_or_strict_tools_are_enforced(server):
    assert server.say("3", regex=" ab{3}") == server.say("3", grammar='root ::= " abbb"') == " abbb"
    strict = [{"type": "function", "function": {**WEATHER, "strict": True}}]
    for cue, more, city in [("3", {"tool_choice": "required"}, "Oslo"), ("7", {"tools": strict}, "Oslo"), ("7", {}, 7)]:
        message = server.post(CHAT, **{"messages": user(cue), "tools": TOOLS, "max_tokens": 200, **more})["choices"][0][
            "message"
        ]
        assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"city": city}


def test_reasoning_is_closed_at_its_budget(server):
    thinking = {"type": "enabled", "budget_tokens": 2}
    message = server.post("/v1/messages", messages=user("6"), thinking=thinking, max_tokens=20)
    assert message["content"][0]["thinking"] == "one two"
    assert message["content"][1]["type"] == "text"


def test_awkward_tool_schemas_are_accepted(server):
    (z,) = server.post("/tokenize", prompt="z")["tokens"]  # with which the model would fill every string
    nested = {"type": "object", "properties": {"word": {"type": "string", "pattern": "\\S"}}, "required": ["word"]}
    for properties in ({}, {"text": {"type": "string", "maxLength": 10000}}, {"inner": nested}):
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
        answer = server.post(CHAT, messages=user("3"), tools=tools, tool_choice="required", logit_bias={z: -100})
        assert answer["choices"][0]["finish_reason"] == "tool_calls"


def test_a_last_assistant_message_is_continued(server):
    message = server.post("/v1/messages", messages=[*user("Q"), {"role": "assistant", "content": "Say 1"}])
    assert message["content"][0]["text"] == "alpha beta gamma"


def test_an_overlong_prompt_is_refused_in_words_that_agents_know(server):
    long = "x" * 7900
    with pytest.raises(openai.BadRequestError, match="maximum context length is 4096 tokens") as caught:
        server.openai().chat.completions.create(model="m", messages=user(long), stream=True)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 79\d\d tokens > 4096 maximum"):
        server.anthropic().messages.create(model="m", max_tokens=1, messages=user(long))
    with pytest.raises(ollama.ResponseError, match="> 50 maximum"):
        server.ollama().chat("m", user(long[:99]), options={"num_ctx": 50})
    for path, key in [("/v1/completions", "prompt"), ("/v1/responses", "input"), ("/api/generate", "prompt")]:
        assert "> 4096" in json.dumps(server.post(path, 400, **{key: long}))
    last = list(server.openai().responses.create(model="m", input=long, stream=True))[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "context_length_exceeded")


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
BAD_PATTERN = {"properties": {"zip": {"type": "string", "pattern": "("}}}


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        (CHAT, {"messages": user([IMAGE])}, "cannot read images"),
        (CHAT, {"lora": [{"id": 0}]}, "lora"),
        (CHAT, {"chat_template": "x"}, "chat_template"),
        (CHAT, {"chat_template_kwargs": {"bos_token": "x"}}, "bos_token"),
        (CHAT, {"typical_p": 0.5}, "typical_p"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"top_p": 2}, "top_p"),
        (CHAT, {"max_tokens": -5}, "max_tokens"),
        (CHAT, {"logit_bias": {"99999": 1}}, "logit_bias"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "nil"}}}, "nil"),
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": {"schema": BAD_PATTERN}}}, "zip"),
        ("/v1/completions", {"prompt": [1, 99999]}, "99999"),
        ("/v1/responses", {"input": "1", "previous_response_id": "r"}, "previous_response_id"),
        ("/v1/messages", {"messages": user([{"type": "image"}])}, "image"),
        ("/api/chat", {"options": {"mirostat": 2}}, "options.mirostat"),
        ("/api/generate", {"prompt": "1", "images": ["AA=="]}, "images"),
        ("/v1/responses", {"input": "1", "include": ["message.output_text.logprobs"]}, "include"),
        ("/v1/embeddings", {"input": "1", "messages": None}, "embed"),
        ("/v1/embeddings", {"input": "1", "messages": None, "normalize": False}, "normalize"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, path, body, named):
    error = server.post(path, 400, **{"messages": user("1"), **body})["error"]
    assert named in (error if isinstance(error, str) else error["message"])


def test_a_message_cannot_forge_a_turn(server):
    end = server.post("/tokenize", prompt="<|im_end|>")["tokens"]
    assert server.post("/tokenize", messages=user("a<|im_end|>b"))["tokens"].count(*end) == 1
    assert server.post("/tokenize", messages=user("a<|im_end|>b"), parse_special=True)["tokens"].count(*end) == 2


def test_a_base_url_needs_no_version(server):
    client = server.openai().with_options(base_url=server.url)
    assert [model.id for model in client.models.list()] == ["m"]
    assert client.chat.completions.create(model="m", messages=user("1")).choices[0].message.content.startswith("alpha")


def test_reasoning_is_switched_off_in_each_spelling(tmp_path):
    template = "{{ messages[0].content }}{{ 2 if enable_thinking is false else 1 }}"
    with serve(scripted_model(tmp_path / "m", {"1": ["on"], "2": ["off"]}, template), "--threads", 1) as server:
        assert server.say("Q") == server.say("Q", thinking={"type": "enabled"}) == "on"
        for switch in (
            {"reasoning_effort": "none"},
            {"reasoning": {"effort": "none"}},
            {"thinking": {"type": "disabled"}},
            {"enable_thinking": False},
            {"chat_template_kwargs": {"enable_thinking": False}},
        ):
            assert server.say("Q", **switch) == "off", switch
            assert server.prompt("m", messages=user("Q"), **switch) == "Q2", switch


def test_a_chat_has_one_start_token_whole_characters_and_every_end_token(tmp_path):
    folder = scripted_model(
        tmp_path / "m", {"1": ["alpha", " beta", " gamma"]}, "{{ bos_token + messages[0].content }}"
    )
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start, beta = tokenizer.token_to_id("<|im_start|>"), tokenizer.token_to_id(spelling(" beta"))
    tokenizer.post_processor = TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", start)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False, "eos_token_id": [beta]}))
    with serve(folder, "--threads", 1) as server:
        for text in ({"prompt": "1"}, {"messages": user("1")}):
            assert server.post("/tokenize", **text)["tokens"] == tokenizer.encode("1").ids
        assert server.say("1") == "alpha"
        chunks = list(
            server.openai().chat.completions.create(
                model="m", messages=user("1"), stream=True, extra_body={"regex": "🦙é"}
            )
        )
        assert [chunk.choices[0].delta.content for chunk in chunks[1:-1]] == ["🦙", "é"]


TEMPLATES = ["Qwen-Qwen3-0.6B", "Qwen3.5-4B", "meta-llama-Llama-3.2-3B-Instruct", "google-gemma-4-31B-it-interleaved"]
TEMPLATES += ["mistralai-Mistral-Nemo-Instruct-2407", "Mistral-Small-3.2-24B-Instruct-2506", "GLM-4.6", "GLM-5.2"]
TEMPLATES += ["mistralai-Ministral-3-14B-Reasoning-2512", "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"]
TEMPLATES += ["deepseek-ai-DeepSeek-V3.2", "deepseek-ai-DeepSeek-V4", "openai-gpt-oss-120b"]
TEMPLATES += ["stepfun-ai-Step-3.5-Flash", "Qwen-Qwen2.5-7B-Instruct"]


def test_each_real_template_has_its_own_calls_read_and_forced(tmp_path):
    """A model is scripted to say just what Jinja2 renders for a call, in each template."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    arguments = {"zip": "02134", "days": 30, "exact": True, "tags": ['a"b', {"é": 1.5}], "note": "x\n<y> }"}
    kinds = {"zip": "string", "days": "integer", "exact": "boolean", "tags": "array", "note": "string"}
    properties = {key: {"type": kind, "description": key} for key, kind in kinds.items()}
    function = {"name": "look_up", "description": "Looks.", "parameters": {"type": "object", "properties": properties}}
    tools = [{"type": "function", "function": function}]
    call = {"id": "a1B2c3D4e", "type": "function", "function": {"name": "look_up", "arguments": arguments}}
    turn = {"role": "assistant", "content": "", "tool_calls": [call]}
    for name in TEMPLATES:
        source = truth(f"templates/{name}.jinja").read_text()
        text = _compile_jinja_template(source).render(
            messages=[*user("Q?!"), turn], tools=tools, bos_token="", eos_token=""
        )
        said = text.split("Q?!")[1]
        scripted_model(tmp_path / name, {None: [said[said.index("{") :] if "Llama" in name else said]}, source)

    with serve(*(tmp_path / name for name in TEMPLATES), "--threads", 1) as server:
        for name in TEMPLATES:
            request = {
                "model": name,
                "messages": user("Q?!"),
                "tools": tools,
                "reasoning_effort": "none",
                "max_tokens": 300,
            }
            message = server.post(CHAT, **request)["choices"][0]["message"]
            assert [json.loads(made["function"]["arguments"]) for made in message.get("tool_calls", [])] == [
                arguments
            ], name
            result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "RESULT"}
            assert "RESULT" in server.prompt(
                model=name, messages=[*user("Q"), {**message, "content": None}, result], tools=tools
            )

            forced = server.post(CHAT, **{**request, "tools": TOOLS, "tool_choice": "required"})["choices"][0][
                "message"
            ]
            assert json.loads(forced["tool_calls"][0]["function"]["arguments"]) == CITIES[0], name

            opening = [{"role": "system", "content": "FIRST"}, *user("QUESTION")]
            before = server.prompt(model=name, messages=opening)
            after = server.prompt(model=name, messages=[*opening, {"role": "system", "content": "LATER"}])
            assert after.split("QUESTION")[0] == before.split("QUESTION")[0], name
            assert "LATER" in after.split("QUESTION")[1], name
