"""The Python package, and through it the C API."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
import torch
from peft import LoraConfig, get_peft_model
from support.families import case_model
from support.library import example, import_ingot, site
from support.logits import assert_same_logits, transformers_logits
from support.program import ingot_json
from support.public_data import hub_model
from support.scripted_models import scripted_model
from support.seeded_models import TOKENS, byte_tokenizer

ingot = import_ingot()
CALL = '<tool_call>{"name": "Place", "arguments": {"city": "Oslo"}}</tool_call>'
SCRIPTS = {"1": ["alpha", " be\0ta", " 🦙"], "2": ["<think>", "Hm.", "</think>", "Looking.", CALL]}
TEXTS = ["Paris is the capital of France.", "Bananas are yellow."]


class Place(pydantic.BaseModel):
    city: Literal["Oslo"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("models") / "modèle 1", SCRIPTS, context=200_000)


@pytest.fixture(scope="module")
def model(folder):
    with ingot.Model(folder, threads=1) as opened:
        yield opened


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, env={**os.environ, "PYTHONPATH": site().name}, capture_output=True, timeout=300)


def test_texts_ids_and_chats_are_answered_alone_or_in_a_batch(model):
    whole = model.generate("a\0b 1")
    assert (whole.text, whole.finish_reason, whole.prompt_tokens) == ("alpha be\0ta 🦙", "stop", 5)
    assert model.detokenize(whole.tokens) == whole.text
    prompts = ["1", np.array(model.tokenize("x")), [{"role": "user", "content": "1"}]] * 100
    results = model.batch(prompts, max_tokens=2)
    assert [result.text for result in results] == ["alpha be\0ta", "zz", "alpha be\0ta"] * 100
    assert {result.finish_reason for result in results} == {"length"}
    stopped = model.chat("1", stop="ha b", logprobs=2)
    assert (stopped.text, stopped.stop) == ("alp", "ha b")
    assert [score.likeliest[0].token for score in stopped.logprobs] == stopped.tokens == whole.tokens[:2]


def test_a_stream_adds_up_to_its_result_and_tools_make_a_round_trip(model):
    chat = [{"role": "user", "content": "2"}]
    stream = model.stream(chat, tools=[Place])
    pieces, result = list(stream), stream.result()
    assert "".join(piece.reasoning for piece in pieces) == result.reasoning == "Hm."
    assert "".join(piece.text for piece in pieces) == result.text == "Looking."
    (call,) = result.tool_calls
    assert [call] == [made for piece in pieces for made in piece.tool_calls]
    assert (call.name, call.arguments, result.finish_reason) == ("Place", {"city": "Oslo"}, "tool_calls")
    after = model.chat([*chat, result.message, call.answer("1")], tools=[Place])
    assert after.text.startswith("alpha")
    assert after.prompt_tokens > result.prompt_tokens + len(CALL)


def test_a_schema_gives_an_object(model):
    assert model.chat("x", schema=Place, max_tokens=99).parsed == Place(city="Oslo")
    assert model.generate("x", schema={"const": [1]}).parsed == [1]


def test_errors_have_kinds_and_name_their_causes(model, folder):
    for kind, cause, attempt in [
        (ValueError, "temprature", lambda: model.generate("1", temprature=0)),
        (ValueError, "top_p", lambda: model.generate("1", top_p=2)),
        (ValueError, "one string", lambda: model.batch("12")),
        (ValueError, "surrogate", lambda: model.generate("\ud800")),
        (ValueError, "embed", lambda: model.embed("1")),
        (ValueError, "99999", lambda: model.logits([99999])),
        (ValueError, "'sql'", lambda: model.chat("1", adapters={"sql": 1})),
        (ingot.ContextFullError, "200001 tokens", lambda: model.score([1] * 200_001)),
        (ValueError, "kv takes", lambda: ingot.Model(folder, kv="q5")),
        (ValueError, "fingerprint", lambda: ingot.Model(folder, expect="0")),
        (MemoryError, "", lambda: ingot.Model(folder, memory="1MB", context=200_000, kv="f32", draft="off")),
        (FileNotFoundError, "absent", lambda: ingot.Model(folder / "absent")),
        (ZeroDivisionError, "", lambda: ingot.Model(folder, progress=lambda *report: 1 / 0)),
    ]:
        with pytest.raises(kind, match=cause or None):
            attempt()
    assert model.generate("1").text.startswith("alpha")


def test_threads_run_beside_a_request_that_never_ends(folder):
    model = ingot.Model(folder, threads=1, parallel=2)
    endless, ended = model.stream("z", logit_bias={0: 0}), threading.Event()

    def wait():
        with pytest.raises(ValueError, match="closed"):
            endless.result()
        ended.set()

    threading.Thread(target=wait).start()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: model.generate("1", max_tokens=1).text, range(20))) == {"alpha"}
    model.close()
    with pytest.raises(ValueError, match="closed"):
        model.generate("1")
    endless.close()
    assert ended.wait(60)


INTERRUPTED = """
import os, signal, sys, threading, ingot
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
model = ingot.Model(sys.argv[1], threads=1, parallel=1)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    model.batch(["z", "z"])
except KeyboardInterrupt:
    print(model.generate("1", max_tokens=1).text, flush=True)
if os.fork() == 0:
    try:
        model.generate("1")
    except ingot.Error as error:
        print(error)
    sys.exit()
os.wait()
unfinished = model.stream("z")
"""


def test_ctrl_c_cancels_a_request_and_neither_fork_nor_exit_hangs(folder):
    result = python(INTERRUPTED, folder)
    assert (result.returncode, result.stdout.decode().split("\n")[0]) == (0, "alpha"), result.stderr
    assert b"fork" in result.stdout


def test_logits_and_scores_are_those_of_transformers_with_each_adapter(tmp_path):
    base = case_model("llama")
    base.save_pretrained(tmp_path / "base")
    byte_tokenizer().save(str(tmp_path / "base" / "tokenizer.json"))
    plain = transformers_logits(base, TOKENS)
    tuned = get_peft_model(base, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)).eval()
    tuned.save_pretrained(tmp_path / "lora")
    model = ingot.Model(tmp_path / "base", device="reference", adapters={"tuned": tmp_path / "lora"})
    assert_same_logits(plain, model.logits(TOKENS, adapters={}))
    expected = transformers_logits(tuned, TOKENS)
    assert_same_logits(expected[-2:], model.logits(TOKENS, last=2))
    logprobs = torch.tensor(expected).log_softmax(-1)[range(len(TOKENS) - 1), TOKENS[1:]]
    np.testing.assert_allclose(model.score(TOKENS, adapters={"tuned": 1}), logprobs, atol=1e-3)
    assert model.score(TOKENS[:1]).shape == (0,)


def test_embeddings_and_relevance_are_those_of_the_commands(tmp_path):
    embedder = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    model = ingot.Model(embedder, threads=1)
    expected = ingot_json("embed", embedder, *TEXTS, "--json", "--threads", 1)["embeddings"]
    np.testing.assert_array_equal(model.embed(TEXTS), np.float32(expected))
    assert model.embed(TEXTS[0], dimensions=8).shape == (8,)
    relevant, other = ingot.Model(hub_model("cross-encoder/ms-marco-MiniLM-L6-v2")).rerank("France's capital?", TEXTS)
    assert relevant > 0 > other


def test_the_manuals_example_runs_and_prints_nothing_else():
    hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    result = python(example("python.md", "python"))
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"The capital of France is Paris.Paris\n" in result.stdout


def test_an_image_may_be_a_path_or_bytes_or_pillows(tmp_path):
    from support.vision_models import encoded, picture, seeing

    image, seer = picture(97, 70), seeing("qwen35")
    image.save(tmp_path / "image.png")
    expected = torch.tensor(seer.logits(seer.chat_tokens(image, "Well?"), [image])[-1]).log_softmax(-1).max()
    with ingot.Model(seer.folder, device="reference") as model:
        for given in (tmp_path / "image.png", encoded(image), image):
            reply = model.chat("Well?", images=[given], max_tokens=1, temperature=0, logprobs=0)
            assert reply.logprobs[0].logprob == pytest.approx(expected, abs=0.002)
        with pytest.raises(ingot.NotFoundError, match="absent"):
            model.chat("Well?", images=["absent.png"])
