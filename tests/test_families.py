"""Each family's document gives Transformers' logits, from each format and on each device."""

import functools

import numpy as np
import pytest
from support.families import CASES, case_model
from support.llama_cpp import llama_cpp_logits
from support.logits import DEVICES, assert_same_logits, ingot_logits, transformers_logits
from support.seeded_models import TOKENS, edit_config


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @functools.cache
    def save(case):
        model, folder = case_model(case), tmp_path_factory.mktemp(case)
        model.save_pretrained(folder)
        expected = transformers_logits(model, TOKENS)
        assert expected.std() >= 3
        return folder, expected

    return save


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_every_position_matches_prefilled_and_token_by_token(saved, case, device):
    folder, expected = saved(case)
    for chunk in (len(TOKENS), 1):
        assert_same_logits(expected, ingot_logits(folder, TOKENS, device, "--kv", "f32", "--chunk", chunk))


@pytest.mark.parametrize("case", CASES)
def test_cpu_logits_have_the_same_bits_for_any_chunk_and_threads(saved, case):
    folder, _ = saved(case)
    whole = ingot_logits(folder, TOKENS, "cpu", "--threads", 1)
    for chunk, threads in ((1, 2), (37, 3)):
        assert np.array_equal(whole, ingot_logits(folder, TOKENS, "cpu", "--chunk", chunk, "--threads", threads))


@pytest.mark.parametrize("case", [case for case, (*_, has_gguf) in CASES.items() if has_gguf])
def test_a_gguf_that_llama_cpp_agrees_with_matches(saved, case, tmp_path):
    pytest.importorskip("gguf")
    from support.gguf_models import write_gguf

    _, expected = saved(case)
    path = write_gguf(case_model(case), tmp_path / "model.gguf")
    # llama.cpp keeps keys, and some activations, at 16 bits. A wrong layout would be wrong by the whole deviation.
    assert np.abs(llama_cpp_logits(path, TOKENS) - expected).mean() < 0.01 * expected.std()
    assert_same_logits(expected, ingot_logits(path, TOKENS, "reference"))


@pytest.mark.parametrize("case", ["llama", "llama-biased", "llama3", "qwen2-yarn"])
def test_the_older_spelling_of_rope_settings_means_the_same(saved, case, tmp_path):
    model = case_model(case)
    model.save_pretrained(tmp_path)
    scaling = dict(model.config.rope_parameters)
    theta, scaling["type"] = scaling.pop("rope_theta"), scaling.pop("rope_type")
    scaling = None if scaling["type"] == "default" else scaling
    edit_config(tmp_path, remove=["rope_parameters"], rope_theta=theta, rope_scaling=scaling)
    assert_same_logits(saved(case)[1], ingot_logits(tmp_path, TOKENS, "reference"))


def test_shards_give_the_same_logits(saved, tmp_path):
    case_model("qwen3").save_pretrained(tmp_path, max_shard_size="200KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert_same_logits(saved("qwen3")[1], ingot_logits(tmp_path, TOKENS, "reference"))
