"""The clients' own packages against real models, with Transformers as the judge."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
import torch
from support.public_data import hub_model
from support.servers import serve, user
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

MODELS = {
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "embedder": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
QUESTION = user("What is the capital of France?")
GREEDY = {"model": "chat", "temperature": 0}
TEXTS = ["Paris is the capital of France.", "Bananas are yellow.", "France lies in Europe."]


class Place(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    city: Literal["Paris", "Rome"]
    coastal: bool | None


WEATHER = {"name": "weather", "description": "Tells the weather.", "parameters": Place.model_json_schema()}


@pytest.fixture(scope="module")
def server():
    with serve(*(f"{name}={hub_model(source)}" for name, source in MODELS.items())) as running:
        yield running


def original(name, auto):
    folder = hub_model(MODELS[name])
    return AutoTokenizer.from_pretrained(folder), auto.from_pretrained(folder, dtype=torch.float32).requires_grad_(
        False
    )


@pytest.fixture(scope="module")
def judge():
    return original("chat", AutoModelForCausalLM)


def test_every_client_streams_the_answer_of_transformers(server, judge):
    tokenizer, model = judge
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt.input_ids.shape[1] :]
    expected = tokenizer.decode(output, skip_special_tokens=True)

    chunks = server.openai().chat.completions.create(**GREEDY, messages=QUESTION, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
    with server.openai().responses.stream(**GREEDY, input=QUESTION) as stream:
        assert stream.get_final_response().output_text == expected
    with server.anthropic().messages.stream(
        model="chat", messages=QUESTION, max_tokens=12, extra_body=GREEDY
    ) as stream:
        assert "".join(stream.text_stream) == expected
    parts = server.ollama().chat("chat", QUESTION, options={"temperature": 0}, stream=True)
    assert "".join(part.message.content for part in parts) == expected


def test_every_client_gets_structured_output(server):
    request = {"model": "chat", "messages": QUESTION, "max_tokens": 60, "extra_body": GREEDY}
    places = [
        server.openai().chat.completions.parse(**request, response_format=Place).choices[0].message.parsed,
        server.openai().responses.parse(**GREEDY, input=QUESTION, text_format=Place).output_parsed,
        server.anthropic().messages.parse(**request, output_format=Place).parsed_output,
    ]
    answer = server.ollama().chat("chat", QUESTION, format=Place.model_json_schema(), options={"temperature": 0})
    assert {place.city for place in [*places, Place.model_validate_json(answer.message.content)]} == {"Paris"}


def test_a_model_whose_template_has_no_tools_makes_a_round_trip(server):
    request = {"model": "chat", "max_tokens": 80, "extra_body": GREEDY}
    chat, tools = server.openai().chat.completions, [{"type": "function", "function": WEATHER}]
    turn = chat.create(**request, messages=QUESTION, tools=tools, tool_choice="required").choices[0].message
    assert Place(**json.loads(turn.tool_calls[0].function.arguments)).city == "Paris"
    result = {"role": "tool", "tool_call_id": turn.tool_calls[0].id, "content": "Hail"}
    request["max_tokens"] = 4
    assert chat.create(**request, messages=[*QUESTION, turn, result], tools=tools).choices[0].message.content
    history = [*QUESTION, turn.model_dump(), result]
    prompt = server.prompt("chat", messages=history, tools=tools)
    assert prompt.index("Tells the weather") < prompt.index('"city":') < prompt.index("Hail")

    messages, tools = server.anthropic().messages, [{"name": "weather", "input_schema": WEATHER["parameters"]}]
    forced = {"tools": tools, "tool_choice": {"type": "tool", "name": "weather"}, "max_tokens": 80}
    (call,) = messages.create(**{**request, **forced}, messages=QUESTION).content
    Place(**call.input)
    results = user([{"type": "tool_result", "tool_use_id": call.id, "content": "Hail"}])
    history = [*QUESTION, {"role": "assistant", "content": [call]}, *results]
    assert messages.create(**request, messages=history, tools=tools).content[0].text


def test_prompts_are_scored_as_evaluation_tools_expect(judge):
    tokenizer, model = judge
    prompts = [tokenizer(text).input_ids for text in TEXTS]
    prompts.append(
        tokenizer.apply_chat_template([*QUESTION, {"role": "assistant", "content": "Paris."}]).input_ids[:-2]
    )
    with serve(f"chat={hub_model(MODELS['chat'])}", "--device", "reference") as server:
        answer = server.openai().completions.create(**GREEDY, prompt=prompts, echo=True, logprobs=1, max_tokens=1)
        assert server.http.get("/v1/models/chat").json()["max_model_len"] == model.config.max_position_embeddings
    assert [choice.index for choice in answer.choices] == list(range(len(prompts)))
    for prompt, choice in zip(prompts, answer.choices, strict=True):
        logprobs = model(torch.tensor([prompt])).logits[0].log_softmax(-1)
        expected = [*logprobs[range(len(prompt) - 1), prompt[1:]], logprobs[-1].max()]
        assert choice.logprobs.token_logprobs[0] is None
        np.testing.assert_allclose(choice.logprobs.token_logprobs[1:], expected, atol=0.001)
        best = [max(top.values()) for top in choice.logprobs.top_logprobs[1:]]
        np.testing.assert_allclose(best, logprobs.max(-1).values, atol=0.001)


def test_choices_follow_the_seed_and_carry_logprobs(server):
    request = {"model": "chat", "messages": QUESTION, "temperature": 2, "max_tokens": 4, "extra_body": {"min_p": 0}}
    first, second = (
        server.openai().chat.completions.create(**request, n=2, seed=5, logprobs=True, top_logprobs=2).choices
    )
    assert (
        first.message != second.message == server.openai().chat.completions.create(**request, seed=6).choices[0].message
    )
    assert bytes(byte for entry in first.logprobs.content for byte in entry.bytes).decode() == first.message.content
    assert all(len(entry.top_logprobs) == 2 for entry in first.logprobs.content)


def test_sixteen_clients_get_what_each_gets_alone(server):
    def ask(number, salt):
        request = {"prompt": f"{number} things about {TEXTS[number % 3]}", "max_tokens": 8, "logprobs": 0}
        choice = server.post("/v1/completions", **GREEDY, **request, cache_salt=salt)["choices"][0]
        return choice["text"], choice["logprobs"]["token_logprobs"]

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, range(16), ["together"] * 16))
    assert together == [ask(number, "alone") for number in range(16)]


def test_embeddings_are_those_of_transformers(server):
    tokenizer, model = original("embedder", AutoModel)
    rows = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in TEXTS]
    expected = torch.nn.functional.normalize(torch.stack(rows)).numpy()
    create = server.openai().embeddings.create
    for vectors in (
        [item.embedding for item in create(model="embedder", input=TEXTS).data],
        [
            item.embedding
            for item in create(model="embedder", input=tokenizer(TEXTS).input_ids, encoding_format="float").data
        ],
        server.ollama().embed("embedder", TEXTS).embeddings,
    ):
        assert (np.array(vectors) * expected).sum(1).min() > 0.999
    assert len(create(model="embedder", input="a", dimensions=8).data[0].embedding) == 8
    assert "prompt is too long" in server.post("/api/embed", 400, model="embedder", input="word " * 900)["error"]


def test_reranking_is_that_of_transformers(server):
    tokenizer, model = original("reranker", AutoModelForSequenceClassification)
    query = QUESTION[0]["content"]
    expected = [model(**tokenizer(query, text, return_tensors="pt")).logits.item() for text in TEXTS]
    results = server.post("/v1/rerank", model="reranker", query=query, documents=TEXTS, top_n=2)["results"]
    assert [result["index"] for result in results] == [0, 2]
    np.testing.assert_allclose([result["relevance_score"] for result in results], expected[::2], atol=0.02)
