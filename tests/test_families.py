"""Each family's document gives Transformers' logits, from each format and on each device."""

import numpy as np
import pytest
import torch
from support.families import CASES, case_model, saved_case
from support.llama_cpp import llama_cpp_logits
from support.logits import DEVICES, assert_same_logits, ingot_logits, require_device, transformers_logits
from support.program import ROOT, ingot_json, refusal
from support.seeded_models import TOKENS, byte_tokenizer, edit_config


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_every_position_matches_prefilled_and_token_by_token(case, device):
    folder, expected = saved_case(case)
    for chunk in (len(TOKENS), 1):
        actual = ingot_logits(folder, TOKENS, device, "--kv", "f32", "--chunk", chunk, quick=case == "qwen35")
        assert_same_logits(expected, actual)


@pytest.mark.parametrize("case", CASES)
def test_cpu_logits_have_the_same_bits_for_any_chunk_and_threads(case):
    folder, _ = saved_case(case)
    whole = ingot_logits(folder, TOKENS, "cpu", "--threads", 1)
    for chunk, threads in ((1, 2), (37, 3)):
        assert np.array_equal(whole, ingot_logits(folder, TOKENS, "cpu", "--chunk", chunk, "--threads", threads))


@pytest.mark.parametrize("case", [case for case, (*_, has_gguf) in CASES.items() if has_gguf])
def test_a_gguf_that_llama_cpp_agrees_with_matches(case, tmp_path):
    from support.gguf_models import write_gguf

    _, expected = saved_case(case)
    path = write_gguf(case_model(case), tmp_path / "model.gguf")
    # llama.cpp keeps keys, and some activations, at 16 bits. A wrong layout would be wrong by the whole deviation.
    assert np.abs(llama_cpp_logits(path, TOKENS) - expected).mean() < 0.01 * expected.std()
    assert_same_logits(expected, ingot_logits(path, TOKENS, "reference"))


@pytest.mark.parametrize("case", ["llama", "llama-biased", "llama3", "qwen2-yarn"])
def test_the_older_spelling_of_rope_settings_means_the_same(case, tmp_path):
    model = case_model(case)
    model.save_pretrained(tmp_path)
    scaling = dict(model.config.rope_parameters)
    theta, scaling["type"] = scaling.pop("rope_theta"), scaling.pop("rope_type")
    scaling = None if scaling["type"] == "default" else scaling
    edit_config(tmp_path, remove=["rope_parameters"], rope_theta=theta, rope_scaling=scaling)
    assert_same_logits(saved_case(case)[1], ingot_logits(tmp_path, TOKENS, "reference"))


def test_shards_give_the_same_logits(tmp_path):
    case_model("qwen3").save_pretrained(tmp_path, max_shard_size="200KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_same_logits(saved_case("qwen3")[1], ingot_logits(tmp_path, TOKENS, "reference"))


@pytest.mark.parametrize("device", DEVICES)
def test_longrope_decodes_as_a_fresh_run_would_on_both_sides_of_the_original_length(device, tmp_path):
    require_device(device)
    model, tokenizer = case_model("phi3-longrope"), byte_tokenizer()
    prompt = "A prompt that ends a few tokens short of the old context."
    model.config.eos_token_id = model.generation_config.eos_token_id = None
    model.save_pretrained(tmp_path)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    options = ["--raw", "--temperature", 0, "-n", 20, "--json", "--device", device, "--kv", "f32"]
    tokens = tokenizer.encode(prompt).ids
    for token in ingot_json("run", tmp_path, "-p", prompt, *options)["tokens"]:
        assert token == transformers_logits(model, tokens)[-1].argmax()
        tokens.append(token)
    assert len(tokens) == len(prompt) + 20
    for length in (64, 65):
        actual = ingot_logits(tmp_path, tokens[:length], device, "--kv", "f32", "--chunk", 1)
        assert_same_logits(transformers_logits(model, tokens[:length]), actual)


@pytest.mark.parametrize("device", DEVICES)
def test_a_residual_past_the_range_of_16_bits_is_kept(device, tmp_path):
    model = case_model("gemma3")
    for layer in model.model.layers:
        layer.post_feedforward_layernorm.weight.data *= 3e5
    model.save_pretrained(tmp_path)
    actual = ingot_logits(tmp_path, TOKENS, device, "--kv", "f32")
    assert_same_logits(transformers_logits(model, TOKENS), actual)


def test_each_pair_of_m_rope_reads_the_axis_that_it_does_in_transformers(tmp_path):
    numbered = torch.arange(3).reshape(3, 1, 1, 1).repeat(1, 1, 1, 8)
    expected = case_model("qwen35").model.rotary_emb.recomposition_frequencies(numbered).flatten()[:8].tolist()
    (tmp_path / "show.model").write_text("use qwen35\nrefuse(axes)\n")
    assert str(expected) in refusal("inspect", saved_case("qwen35")[0], "--architecture", tmp_path / "show.model")


@pytest.mark.parametrize("case", ["olmo2", "granite"])
def test_a_short_document_alone_runs_a_family_with_an_unknown_name(case, tmp_path):
    document = ROOT / "models" / f"{case}.model"
    assert len(document.read_text().splitlines()) < 60
    case_model(case).save_pretrained(tmp_path)
    edit_config(tmp_path, model_type="unheard_of")
    assert "unknown model family" in refusal("inspect", tmp_path)
    assert_same_logits(
        saved_case(case)[1], ingot_logits(tmp_path, TOKENS, "cpu", "--kv", "f32", "--architecture", document)
    )
