"""A checkpoint or a request that Ingot cannot run exactly is refused, with the cause."""

import shutil

import pytest
import torch
from support.families import case_model
from support.logits import DEVICES, assert_same_logits, ingot_logits, require_device, transformers_logits
from support.program import ingot_json, refusal
from support.seeded_models import TOKENS, edit_config, edit_tensors

UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen2")
    case_model("qwen2-sliding").save_pretrained(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def logits_refusal(model, *options, tokens="1,2,3"):
    out = model.parent / "refused.npy"
    message = refusal("logits", model, "--tokens", tokens, "--out", out, *options)
    assert not list(model.parent.glob("refused*"))
    return message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "rwkv9"}, 'unknown model family "rwkv9"'),
        ({"hidden_act": "mish"}, "hidden_act = mish"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "rope_type dynamic"),
        ({"rope_parameters": {"rope_type": "linear"}}, "config.rope_parameters.factor is missing"),
        ({"rope_parameters": {"rope_theta": 1e4, "alpha": 8}}, "RoPE setting alpha"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"is_causal": False}, "is_causal"),
        ({"num_hidden_layers": 2}, "no place for tensor model.layers.2."),
        ({"num_hidden_layers": "3"}, "config.num_hidden_layers must be a number"),
        ({"num_hidden_layers": 2_000_000_000}, "steps"),
        ({"num_attention_heads": 0}, "by zero"),
        ({"head_dim": 20}, "cannot be cut into heads of 20"),
        ({"layer_types": ["full_attention", "chunked_attention", "full_attention"]}, "chunked_attention"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(folder, changes, cause):
    edit_config(folder, **changes)
    assert cause in logits_refusal(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop(UP), f"tensor {UP} is missing"),
        (lambda tensors: tensors.pop("lm_head.weight"), "tensor lm_head.weight is missing"),
        (
            lambda tensors: tensors.pop("model.layers.0.self_attn.k_proj.bias"),
            "bias of tensor model.layers.0.self_attn.k",
        ),
        (lambda tensors: tensors.update({UP: tensors[UP][:, 1:].contiguous()}), f"{UP} has shape [160, 95]"),
        (lambda tensors: tensors.update({UP: tensors[UP].to(torch.int32)}), f"{UP} has type I32"),
        (lambda tensors: tensors.update({"model.gate": torch.ones(3)}), "no place for tensor model.gate"),
    ],
)
def test_a_tensor_that_is_missing_misshapen_or_unused_is_named(folder, change, cause):
    edit_tensors(folder, change)
    assert cause in logits_refusal(folder)


def test_a_gguf_key_that_no_document_reads_is_named(tmp_path):
    from support.gguf_models import write_gguf

    path = write_gguf(case_model("llama"), tmp_path / "model.gguf", **{"attention.clamp_kqv": 8.0})
    assert "llama.attention.clamp_kqv" in logits_refusal(path)


@pytest.mark.parametrize("device", DEVICES)
def test_nan_logits_are_an_error(folder, device):
    require_device(device)
    edit_tensors(folder, lambda tensors: tensors[UP][3, 4].fill_(float("nan")))
    assert "NaN" in logits_refusal(folder, "--device", device)
    assert "NaN" in refusal("bench", folder, "--device", device, "--prompt", 4, "--generate", 4)


@pytest.mark.parametrize(
    ("options", "tokens", "cause"),
    [
        (["--context", 2], "1,2,3", "the prompt has 3 tokens, more than the context of 2"),
        ([], ",".join(["1"] * 513), "513 tokens, more than the context of 512"),
        (["--context", 513], "1", "context must be from 1 to 512"),
        ([], "1,320", "token 320 is outside the vocabulary of 320"),
        ([], "1,x", "'x'"),
        ([], " ", "no tokens"),
        (["--chunk", 0], "1", "chunk"),
        (["--device", "abacus"], "1", "abacus"),
        (["--memory", "lots"], "1", "--memory"),
        (["--memory", "0.1MB", "--context", 500], "1", "a context of 500 tokens needs"),
    ],
    ids=range(10),
)
def test_a_bad_request_is_refused(folder, options, tokens, cause):
    assert cause in logits_refusal(folder, *options, tokens=tokens)


def test_gpt2_loads_in_its_published_layout(tmp_path):
    model = case_model("gpt2")
    model.save_pretrained(tmp_path)
    masks = {f"h.{layer}.attn.bias": torch.ones(1, 1, 8, 8).tril() for layer in range(3)}
    edit_tensors(
        tmp_path, lambda tensors: masks | {name.removeprefix("transformer."): t for name, t in tensors.items()}
    )
    assert_same_logits(transformers_logits(model, TOKENS), ingot_logits(tmp_path, TOKENS, "reference"))


def test_inspect_counts_parameters_and_cache(original):
    report = ingot_json("inspect", original, "--json", "--context", 128)
    assert report["family"] == "qwen2"
    assert report["parameters"] == case_model("qwen2-sliding").num_parameters()
    layers, heads, head_width, f16_bytes = 3, 2, 16, 2
    assert report["context_bytes"] == 128 * layers * 2 * heads * head_width * f16_bytes


def test_bench_reports_what_scripts_read(original):
    report = ingot_json("bench", original, "--json", "--prompt", 20, "--generate", 5, "--depth", 70, "--sequences", 3)
    for key in ("prefill_tokens_per_second", "decode_tokens_per_second", "load_seconds", "peak_memory_bytes"):
        assert report[key] > 0
