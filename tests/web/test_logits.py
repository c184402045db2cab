"""The browser's logits against the native reference backend's, and Transformers'."""

import numpy as np
import pytest
from support.browsers import NEEDS_MODULE, SITE, file_server
from support.families import saved_case
from support.keramos import write_model
from support.logits import QUANTISED_KL, SIXTEEN_BIT_KL, assert_kl_within, assert_same_logits, ingot_logits
from support.program import ROOT, ingot, ingot_json
from support.public_data import hub_model
from support.seeded_models import TOKENS, byte_tokenizer
from support.shapes import tiny_gguf
from test_keramos import example

pytestmark = NEEDS_MODULE
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEVICES = ["cpu", "webgpu"]


@pytest.fixture(scope="module", params=["bf16", "q4_k_m"])
def real(request, tmp_path_factory):
    """A path, the start of a text, the reference's logits for it, and the bound."""
    path = hub_model(SMALL)
    tokens = ingot_json("tokenize", path, "--file", ROOT / "tests" / "data" / "prose.txt")[:150]
    if request.param != "bf16":
        path = tmp_path_factory.mktemp("real") / "smol.gguf"
        ingot("convert", hub_model(SMALL), path, "--type", request.param)
    return path, tokens, ingot_logits(path, tokens, "reference"), SIXTEEN_BIT_KL if path.is_dir() else QUANTISED_KL


@pytest.mark.parametrize("device", DEVICES)
def test_a_real_model_answers_from_the_cache_and_keeps_the_kl_bound(tab, real, device):
    path, tokens, expected, bound = real
    with file_server(path.parent) as server:
        url = f"{server.url}/{path.name}{'/' if path.is_dir() else ''}"
        tab.open(url, device=device)
    tab.page.reload()
    tab.run('globalThis.ingot = await import("/ingot/ingot.js");')
    assert tab.open(url, device=device)["device"] == device
    messages = [{"role": "system", "content": ""}, {"role": "user", "content": "Capital of France?"}]
    answer = tab.call("chat.completions.create", {"messages": messages, "temperature": 0, "max_tokens": 6})
    assert "Paris" in answer["choices"][0]["message"]["content"]
    length = 32 if device == "webgpu" else len(tokens)  # SwiftShader takes a second or two for each
    assert_kl_within(expected[:length], tab.logits(tokens[:length]), bound)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", ["gpt2", "gemma3", "qwen35", "gpt-oss", "deepseek-v3", "mamba"])
def test_seeded_families_match_transformers(tab, case, device):
    folder, expected = saved_case(case)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    tab.open(folder, device=device, kv="f32")
    assert_same_logits(expected, tab.logits(TOKENS))


@pytest.mark.parametrize("name", ["every_other_op", "pk_state"])
def test_keramos_documents_match_their_interpreter_on_webgpu(tab, name, tmp_path):
    document, tensors, tokens, expected = example(name)
    tab.open(write_model(tmp_path / "model.gguf", document, tensors, tokenizer=True), device="webgpu")
    assert_same_logits(expected, tab.logits(tokens.tolist()), 0.0002)


def test_a_narrow_cache_on_webgpu_matches_the_native_one(tab, tmp_path):
    path, tokens = tiny_gguf(tmp_path / "tiny.gguf", "bf16"), TOKENS[:70]
    tab.open(path, device="webgpu", kv="q4")
    assert_kl_within(ingot_logits(path, tokens, "reference", "--kv", "q4"), tab.logits(tokens), SIXTEEN_BIT_KL)


@pytest.mark.parametrize("mix", ["q4_k_m", "q4_0", "q8_0", "bf16"])
def test_bits_are_the_same_with_and_without_threads_and_relaxed_simd(tab, plain_tab, mix, tmp_path):
    path, tokens = tiny_gguf(tmp_path / "tiny.gguf", mix), TOKENS[:70]
    assert "3 threads" in tab.open(path, device="cpu", threads=3)["hardware"]
    threaded = tab.logits(tokens)
    assert_kl_within(ingot_logits(path, tokens, "reference"), threaded, QUANTISED_KL)

    fetched = []
    plain_tab.page.on("request", lambda request: fetched.append(request.url.rsplit("/")[-1]))
    script = "WebAssembly.validate = () => false;" + (SITE / "ingot" / "runtime.js").read_text()
    plain_tab.page.route("**/runtime.js", lambda route: route.fulfill(body=script, content_type="text/javascript"))
    assert "1 thread" in plain_tab.open(path, device="cpu")["hardware"]
    assert "engine.wasm" in fetched
    assert np.array_equal(plain_tab.logits(tokens), threaded)


def test_an_embedder_gives_the_native_embedding(tab):
    folder = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    with file_server(folder) as server:
        tab.open(f"{server.url}/")
    expected = ingot_json("embed", folder, "A furnace melts ore.", "--json")["embeddings"][0]
    assert np.allclose(tab.run('return [...(await model.embed("A furnace melts ore."))];'), expected, atol=1e-3)


def test_layers_that_the_gpu_has_no_room_for_run_on_the_cpu(tab):
    folder, expected = saved_case("llama")
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    facts = tab.open(folder, device="webgpu", kv="f32", context=64, memory="0.8MB")
    assert ", and WebAssembly" in facts["hardware"]
    assert_same_logits(expected[:40], tab.logits(TOKENS[:40]))
