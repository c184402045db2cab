"""`convert`, `--quantize` and `eval`, against Transformers, llama.cpp and the `gguf` package."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess

import gguf
import numpy as np
import pytest
import torch
from support.families import CASES, case_model, saved_case
from support.llama_cpp import llama_cpp_logits, quantize, tool
from support.logits import assert_same_logits, ingot_logits, kl_divergences, transformers_logits
from support.program import PROGRAM, ROOT, ingot, ingot_json, refusal
from support.public_data import hub_model
from support.seeded_models import TOKENS, byte_tokenizer, seeded_model
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

PROSE = ROOT / "tests" / "data" / "prose.txt"
# What a GGUF has no key for.
UNSAYABLE = {
    "mistral": "computes",
    "ministral": "sliding window",
    "qwen2-sliding": "sliding window",
    "qwen3-yarn": "RoPE",
    "qwen3moe-mixed": "sliding window",
    "deepseek-v3-plain": "pairing for RoPE",
    "granite4-dense": "computes",
    "gpt2-scaled": "computes",
    "starcoder2-sliding": "bias",
}


def convert(source, out, kind, *options):
    ingot("convert", source, out, "--type", kind, *options)
    return out


def stored(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def divergence(folder, path):
    return ingot_json("eval", path, "--against", folder, "--text", PROSE, "--json", "--threads", 1)["kl_divergence"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A Llama whose rows fit every type, with a tokenizer, and the same as a GGUF of f32."""
    folder = tmp_path_factory.mktemp("wide")
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4, "num_hidden_layers": 2}
    model = seeded_model("llama", **sizes)
    for layer in model.model.layers:  # real inputs are far from even
        for norm in (layer.input_layernorm, layer.post_attention_layernorm):
            norm.weight.data *= torch.linspace(-2, 1, 256).exp()[torch.randperm(256)]
    model.save_pretrained(folder)
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    return folder, convert(folder, folder.parent / "wide.gguf", "f32"), model


@pytest.mark.parametrize("case", CASES)
def test_every_family_converts_for_llama_cpp_too_or_says_what_a_gguf_cannot_hold(case, tmp_path):
    folder, expected = saved_case(case)
    if case in UNSAYABLE:
        message = refusal("convert", folder, tmp_path / "model.gguf")
        assert "a GGUF cannot hold this model" in message and UNSAYABLE[case] in message
        assert not list(tmp_path.iterdir())
        return
    path = convert(folder, tmp_path / "model.gguf", "f32")
    assert_same_logits(expected, ingot_logits(path, TOKENS, "cpu", "--kv", "f32", "--threads", 1))
    if CASES[case][2]:
        assert np.abs(llama_cpp_logits(path, TOKENS) - expected).mean() < 0.01 * expected.std()


@pytest.mark.parametrize("kind", ["f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0", "iq4_xs", "q3_k_m"])
def test_a_mix_has_the_types_of_llama_quantize_and_no_more_error(kind, wide, tmp_path):
    ours, theirs = convert(wide[0], tmp_path / "ours.gguf", kind), quantize(wide[1], tmp_path / "theirs.gguf", kind)
    exact, ours, theirs = stored(wide[1]), stored(ours), stored(theirs)
    assert {name: t.tensor_type for name, t in ours.items()} == {name: t.tensor_type for name, t in theirs.items()}

    def output_error(tensor):
        """As a share of the output, for inputs that are as large as the gains of the norm before it."""
        norm = re.sub(r"(attn)_[qkv]\.|(ffn)_(?:gate|up)\.|^(output)\.", r"\1\2\3_norm.", tensor.name)
        gains, weights = exact[norm].data if norm != tensor.name else 1, exact[tensor.name].data
        error = gguf.dequantize(tensor.data, tensor.tensor_type) - weights
        return np.square(error * gains).sum() / np.square(weights * gains).sum()

    assert sum(map(output_error, ours.values())) <= sum(map(output_error, theirs.values()))


def test_narrow_rows_and_experts_quantise_and_routers_stay_exact(tmp_path):
    path = convert(
        saved_case("qwen35moe")[0], tmp_path / "model.gguf", "q4_k_m", "--override", "blk.1.ffn_up_exps.*=q4_1"
    )
    types = {name: tensor.tensor_type.name for name, tensor in stored(path).items()}
    wanted = {"ffn_gate_exps": "Q5_0", "ffn_up_exps": "Q4_1", "ffn_gate_inp": "F32", "ssm_alpha": "F32"}
    assert {role: types[f"blk.1.{role}.weight"] for role in wanted} == wanted
    ours = ingot_logits(path, TOKENS, "reference")
    assert np.abs(llama_cpp_logits(path, TOKENS) - ours).mean() < 0.1 * ours.std()


@pytest.mark.parametrize("options", [["q4_k_m"], ["trellis2"], ["3.9bpw", "--calibrate", PROSE]], ids=lambda o: o[0])
def test_any_threads_and_quantising_at_load_give_the_same_weights(options, wide, tmp_path):
    one, three = (convert(wide[0], tmp_path / f"{n}.gguf", *options, "--threads", n) for n in (1, 3))
    assert one.read_bytes() == three.read_bytes()
    at_load = ingot_logits(wide[0], TOKENS, "cpu", "--threads", 1, "--quantize", *options)
    assert np.array_equal(at_load, ingot_logits(one, TOKENS, "cpu", "--threads", 1))


def test_a_gguf_keeps_its_keys_with_their_types(wide, tmp_path):
    def keys(path):
        fields = gguf.GGUFReader(path).fields
        return {key: (field.types, field.contents()) for key, field in fields.items() if key != "general.file_type"}

    assert keys(convert(wide[1], tmp_path / "small.gguf", "q8_0")) == keys(wide[1])


def test_calibration_a_budget_and_the_trellis_each_lose_less_than_a_plain_type(wide, tmp_path):
    (tmp_path / "other.txt").write_text((ROOT / "LICENSE").read_text() * 2)
    text = ["--calibrate", tmp_path / "other.txt"]
    plain = quantize(wide[1], tmp_path / "plain.gguf", "q4_0")
    calibrated = convert(wide[0], tmp_path / "calibrated.gguf", "q4_0", *text)
    budgeted = convert(wide[0], tmp_path / "budgeted.gguf", "4.6bpw")
    assert divergence(wide[0], calibrated) < 0.75 * divergence(wide[0], plain)
    assert 0.97 < budgeted.stat().st_size / plain.stat().st_size <= 1
    assert divergence(wide[0], budgeted) < 0.75 * divergence(wide[0], plain)
    three_bits = [
        convert(wide[0], tmp_path / f"{k}.gguf", "f16", "--override", f"blk.*={k}") for k in ("trellis3", "q3_k")
    ]
    assert three_bits[0].stat().st_size < three_bits[1].stat().st_size
    assert divergence(wide[0], three_bits[0]) < divergence(wide[0], three_bits[1])


def test_a_merged_adapter_gives_the_logits_of_peft(tmp_path):
    from peft import LoraConfig, get_peft_model

    settings = LoraConfig(r=4, target_modules=["q_proj", "down_proj", "lm_head"], init_lora_weights=False)
    model = get_peft_model(case_model("llama3"), settings).eval()
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    path = convert(saved_case("llama3")[0], tmp_path / "model.gguf", "f32", "--lora", tmp_path / "adapter")
    assert_same_logits(transformers_logits(model, TOKENS), ingot_logits(path, TOKENS, "cpu", "--kv", "f32"))


def test_eval_gives_the_figures_of_transformers(wide, tmp_path):
    folder, _, model = wide
    tokens = byte_tokenizer().encode(PROSE.read_text()[:300]).ids
    (tmp_path / "text.txt").write_bytes(b"\xef\xbb\xbf" + PROSE.read_text()[:300].replace("\n", "\r\n").encode())
    path = convert(folder, tmp_path / "small.gguf", "q4_0")
    windows = [tokens[:200], tokens[200:]]
    exact = np.concatenate([transformers_logits(model, window[:-1]) for window in windows])
    rounded = np.concatenate([ingot_logits(path, window[:-1], "cpu", "--kv", "f32") for window in windows])
    options = ["--text", tmp_path / "text.txt", "--context", 200, "--json", "--kv", "f32", "--device", "cpu"]
    loss = torch.nn.functional.cross_entropy(torch.tensor(exact), torch.tensor(windows[0][1:] + windows[1][1:]))
    assert ingot_json("eval", folder, *options)["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-3)
    report = ingot_json("eval", path, "--against", folder, *options)
    assert report["kl_divergence"] == pytest.approx(kl_divergences(exact, rounded).mean(), rel=1e-3)
    assert report["top1_agreement"] == pytest.approx((exact.argmax(1) == rounded.argmax(1)).mean())


def sentencepiece_style():
    vocabulary = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁ethan"]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("a", "n"), ("▁", "an")]
    ids = {token: index for index, token in enumerate(vocabulary + ["".join(pair) for pair in merges])}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens(vocabulary[:3])
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


@pytest.mark.parametrize("style", ["smollm", "sentencepiece"])
def test_the_tokenizer_and_the_template_carry_over(style, tmp_path):
    if style == "smollm":
        shutil.copytree(
            hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"), tmp_path / "m", ignore=lambda *_: ["model.safetensors"]
        )
    sizes = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
    seeded_model("llama", vocab_size=49160 if style == "smollm" else 320, **sizes).save_pretrained(tmp_path / "m")
    if style == "sentencepiece":
        sentencepiece_style().save(str(tmp_path / "m" / "tokenizer.json"))
        (tmp_path / "m" / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}{{ eos_token }}")
    path = convert(tmp_path / "m", tmp_path / "model.gguf", "f16")
    expected = Tokenizer.from_file(str(tmp_path / "m" / "tokenizer.json")).encode(PROSE.read_text()).ids
    assert ingot_json("tokenize", path, "--file", PROSE) == expected
    command = [tool("llama-tokenize"), "-m", path, "-f", PROSE, "--ids", "--log-disable"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout) == expected
    (tmp_path / "chat.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Hello"}]}))
    prompt = ingot("template", path, "--request", tmp_path / "chat.json")
    assert "Hello<" in prompt and (style != "smollm" or prompt.startswith("<|im_start|>system\n"))


def test_what_cannot_be_converted_is_refused_by_name(wide, tmp_path):
    out = tmp_path / "out.gguf"
    for options, cause in [
        (["--type", "q4"], "no type 'q4'"),
        (["--type", "2.1bpw", "--override", "blk.*=q8_0"], "too few"),
        (["--override", "blk.9.*=q8_0"], "matches no matrix"),
        (["--override", "*=iq2_s"], "PATTERN=TYPE"),
        (["--calibrate", tmp_path / "absent.txt"], "absent.txt"),
    ]:
        assert cause in refusal("convert", wide[0], out, *options)
    assert "blocks of 256" in refusal("convert", saved_case("llama")[0], out, "--override", "*=q6_k")
    assert "is the source" in refusal("convert", wide[1], wide[1])
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split("a", "isolated"), tokenizer.pre_tokenizer])
    model = case_model("llama")
    model.model.layers[1].mlp.up_proj.weight.data[3, 4] = float("nan")
    model.save_pretrained(tmp_path / "m")
    assert "blk.1.ffn_up.weight cannot be quantised" in refusal("convert", tmp_path / "m", out)
    tokenizer.save(str(tmp_path / "m" / "tokenizer.json"))
    assert "splits text" in refusal("convert", tmp_path / "m", out)
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize("on_signal", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "killed"])
def test_a_run_that_cannot_finish_leaves_nothing_and_harms_nothing(on_signal, wide, tmp_path):
    def limit_size():
        signal.signal(signal.SIGXFSZ, on_signal)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    convert(wide[0], tmp_path / "model.gguf", "q4_0")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [PROGRAM, "convert", wide[0], tmp_path / "model.gguf"]
    result = subprocess.run(command, preexec_fn=limit_size, restore_signals=False, capture_output=True)
    assert result.returncode == (1 if on_signal == signal.SIG_IGN else -signal.SIGXFSZ)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
