"""Real weights, with their outlier channels, against Transformers at every position of a 600-token text."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from support.llama_cpp import quantize
from support.logits import (
    DEVICES,
    GPUS,
    QUANTISED_KL,
    SIXTEEN_BIT_KL,
    assert_kl_within,
    ingot_logits,
    transformers_logits,
)
from support.public_data import hub_model
from transformers import AutoModelForCausalLM, AutoTokenizer

SMALL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
SLOW = pytest.mark.skipif(not os.environ.get("INGOT_SLOW_TESTS"), reason="set INGOT_SLOW_TESTS=1 to run it")
MODELS = [SMALL, GPT2, pytest.param("HuggingFaceTB/SmolLM2-360M-Instruct", marks=SLOW)]
PROSE = (Path(__file__).parent / "data" / "prose.txt").read_text()


def load(name):
    return AutoModelForCausalLM.from_pretrained(hub_model(name), dtype=torch.float32, attn_implementation="eager")


@functools.cache
def text_and_logits(name):
    tokens = AutoTokenizer.from_pretrained(hub_model(name))(PROSE, add_special_tokens=False).input_ids[:600]
    assert len(tokens) == 600
    return tokens, transformers_logits(load(name), tokens)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_safetensors_match_transformers(name, device):
    bound = 1e-7 if device == "reference" else SIXTEEN_BIT_KL
    tokens, expected = text_and_logits(name)
    assert_kl_within(expected, ingot_logits(hub_model(name), tokens, device), bound)


@torch.no_grad()
def with_weights_of(path, model):
    """`model`, holding a GGUF's weights as the `gguf` package decodes them."""
    import gguf
    from support.gguf_models import ARCHITECTURES

    config = model.config
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    for name, weight in model.named_parameters():
        tensor = stored[names.get_name(name, try_suffixes=(".weight", ".bias"))]
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        if ".q_proj." in name or ".k_proj." in name:
            values = values.reshape(-1, config.head_dim // 2, 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        weight.copy_(torch.tensor(values.T if ".c_" in name else values))
    return model


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    from support.gguf_models import write_gguf

    @functools.lru_cache(1)
    def whole(name):
        return write_gguf(load(name), tmp_path_factory.getbasetemp() / "whole.gguf")

    @functools.cache
    def make(name, kind):
        path = quantize(whole(name), tmp_path_factory.mktemp(kind) / "model.gguf", kind)
        return path, transformers_logits(with_weights_of(path, load(name)), text_and_logits(name)[0])

    return make


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("kind", ["q8_0", "q4_k_m"])
@pytest.mark.parametrize("name", MODELS)
def test_quantised_files_match_the_same_weights_as_f32(quantised, name, kind, device):
    path, expected = quantised(name, kind)
    assert_kl_within(expected, ingot_logits(path, text_and_logits(name)[0], device), QUANTISED_KL)


def test_cpu_logits_have_the_same_bits_for_any_chunk_and_threads(quantised):
    path, tokens = quantised(SMALL, "q4_k_m")[0], text_and_logits(SMALL)[0][:140]
    whole = ingot_logits(path, tokens, "cpu")
    for chunk, threads in ((1, 2), (3, 1), (67, 5)):
        assert np.array_equal(whole, ingot_logits(path, tokens, "cpu", "--chunk", chunk, "--threads", threads))
