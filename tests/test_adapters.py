"""LoRA adapters give PEFT's logits, from each format, stacked, and chosen by each request."""

import json
from concurrent.futures import ThreadPoolExecutor

import gguf
import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from support.families import case_model, saved_case
from support.gguf_models import finish_gguf, write_gguf
from support.logits import DEVICES, assert_same_logits, ingot_logits, transformers_logits
from support.program import refusal
from support.seeded_models import TOKENS, byte_tokenizer
from support.servers import serve


def trained(case, folder, seed=1, **settings):
    """Saves an adapter whose every update matters, and returns the model that runs it."""
    settings = {"r": 6, "lora_alpha": 3, "target_modules": "all-linear", "init_lora_weights": False} | settings
    model = case_model(case)
    torch.manual_seed(seed)
    model = get_peft_model(model, LoraConfig(**settings)).eval()
    model.save_pretrained(folder)
    return model


def adapted_logits(model, *adapters, device="cpu"):
    return ingot_logits(model, TOKENS, device, "--kv", "f32", *[part for one in adapters for part in ("--lora", one)])


@pytest.fixture(scope="module")
def llama_adapter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    return folder, transformers_logits(trained("llama", folder), TOKENS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("qwen3", {"target_modules": ["v_proj", "down_proj", "lm_head"], "use_rslora": True}),
        ("qwen35", {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.mlp.up_proj": 9}}),
        ("phi3", {}),
        ("gpt2", {"fan_in_fan_out": True}),
    ],
)
def test_logits_match_peft(case, settings, device, tmp_path):
    expected = transformers_logits(trained(case, tmp_path, **settings), TOKENS)
    folder, plain = saved_case(case)
    assert np.abs(expected - plain).mean() > 0.02 * plain.std()
    assert_same_logits(expected, adapted_logits(folder, tmp_path, device=device))


def test_stacked_adapters_add_up_with_their_scales(llama_adapter, tmp_path):
    model = trained("llama", tmp_path, seed=2, r=3, target_modules=["q_proj", "up_proj"])
    model.load_adapter(llama_adapter[0], "other")
    model.base_model.set_adapter(["default", "other"])
    for module in model.modules():
        if "other" in getattr(module, "lora_A", ()):
            module.set_scale("other", -0.5)
    actual = adapted_logits(saved_case("llama")[0], tmp_path, f"{llama_adapter[0]}:-0.5")
    assert_same_logits(transformers_logits(model, TOKENS), actual)


def halves(folder):
    for name, tensor in load_file(folder / "adapter_model.safetensors").items():
        module, half, _ = name.removeprefix("base_model.model.").rsplit(".", 2)
        yield module, half.lower(), tensor


def write_gguf_adapter(folder, path, architecture="llama"):
    writer, names = gguf.GGUFWriter(path, architecture), gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 3)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 3)
    for module, half, tensor in halves(folder):
        if half == "lora_b" and module.endswith(("q_proj", "k_proj")):
            tensor = tensor.reshape(-1, 2, 8, 6).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(f"{names.get_name(module)}.weight.{half}", tensor.numpy())
    finish_gguf(writer)
    return path


def test_each_format_of_adapter_serves_each_format_of_model(llama_adapter, tmp_path):
    peft, expected = llama_adapter
    tensors = {f"{module}.{half}": tensor.T.contiguous() for module, half, tensor in halves(peft)}
    save_file(tensors, tmp_path / "adapters.safetensors")
    (tmp_path / "adapter_config.json").write_text(json.dumps({"lora_parameters": {"rank": 6, "scale": 0.5}}))
    for model in (saved_case("llama")[0], write_gguf(case_model("llama"), tmp_path / "model.gguf")):
        for adapter in (peft, tmp_path, write_gguf_adapter(peft, tmp_path / "adapter.gguf")):
            assert_same_logits(expected, adapted_logits(model, adapter))


def test_an_adapter_for_another_model_is_refused_by_name(llama_adapter, tmp_path):
    message = refusal("inspect", saved_case("qwen3")[0], "--lora", llama_adapter[0])
    assert all(part in message for part in (str(llama_adapter[0]), "for another model", "self_attn.k_proj"))
    other = write_gguf_adapter(llama_adapter[0], tmp_path / "adapter.gguf", "qwen2")
    assert "a qwen2, and not a llama" in refusal("inspect", saved_case("llama")[0], "--lora", other)
    assert "nowhere" in refusal("serve", saved_case("llama")[0], "--lora", tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("case", "settings", "cause"),
    [
        ("llama", {"use_dora": True}, "use_dora"),
        ("llama", {"init_lora_weights": "pissa"}, "pissa"),
        ("llama", {"modules_to_save": ["lm_head"]}, "lm_head.weight"),
        ("llama", {"target_modules": ["embed_tokens"]}, "lora_embedding_A"),
        ("deepseek-v3", {"target_modules": ["kv_b_proj"]}, "kv_b_proj"),
    ],
)
def test_what_cannot_be_honoured_is_refused(case, settings, cause, tmp_path):
    trained(case, tmp_path, **settings)
    assert cause in refusal("inspect", saved_case(case)[0], "--lora", tmp_path)


def test_each_request_to_a_server_gets_its_own_adapter(llama_adapter, tmp_path):
    case_model("llama").save_pretrained(tmp_path / "base")
    byte_tokenizer().save(str(tmp_path / "base" / "tokenizer.json"))
    second = transformers_logits(trained("llama", tmp_path / "b", seed=3, r=2), TOKENS)
    cases = [
        ({"model": "a"}, llama_adapter[1]),
        ({"model": "base"}, saved_case("llama")[1]),
        ({"model": "base", "lora": [{"id": 0, "scale": 0}, {"id": 1, "scale": 1}]}, second),
    ]
    adapters = ["--lora", f"a={llama_adapter[0]}", "--lora", f"b={tmp_path / 'b'}"]
    with serve(tmp_path / "base", *adapters, "--kv", "f32", "--threads", 1) as server:

        def check(fields, logits):
            reply = server.post("/v1/completions", prompt=TOKENS, max_tokens=1, temperature=0, logprobs=1, **fields)
            expected = torch.tensor(logits[-1]).log_softmax(-1).max().item()
            assert reply["choices"][0]["logprobs"]["token_logprobs"] == [pytest.approx(expected, abs=1e-3)]

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda case: check(*case), cases * 3))
        assert [model["id"] for model in server.http.get("/v1/models").json()["data"]] == ["base", "a", "b"]
        assert [adapter["id"] for adapter in server.http.get("/lora-adapters").json()] == [0, 1]
        server.post("/v1/completions", 404, prompt="x", model="c")
        server.post("/v1/completions", 400, prompt="x", lora=[{"id": 2}])
