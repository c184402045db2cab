"""Checkpoints as their makers publish them, which is often not as Transformers saves them today."""

import json
import shutil

import numpy as np
import pytest
import torch
from support.families import EXPERTS, LONGROPE, YARN, case_model, saved_case
from support.gguf_models import DeepSeek, GptOss, Qwen35, write_gguf
from support.llama_cpp import llama_cpp_logits, quantize
from support.logits import assert_same_logits, ingot_logits, transformers_logits
from support.program import ingot_json, refusal
from support.seeded_models import TOKENS, edit_config, edit_tensors


def wrap_config(folder, model_type):
    text = json.loads((folder / "config.json").read_text())
    outer = {"model_type": model_type, "text_config": text, "vision_config": {"hidden_size": 8}}
    (folder / "config.json").write_text(json.dumps(outer))


def move_tensors(folder, prefix, *unused):
    def change(tensors):
        renamed = {name.replace("model.language_model.", "model."): tensor for name, tensor in tensors.items()}
        return {name.replace("model.", prefix, 1): tensor for name, tensor in renamed.items()}

    edit_tensors(folder, change)
    add_tensors(folder, *unused)


def add_tensors(folder, *names):
    edit_tensors(folder, lambda tensors: tensors | {name: torch.ones(4, 4) for name in names})


def older_rope(folder, remove=(), **keys):
    edit_config(folder, remove=["rope_parameters", *remove], **keys)


def qwen35(folder):
    wrap_config(folder, "qwen3_5")
    move_tensors(folder, "model.language_model.", "model.visual.pos_embed.weight", "mtp.fc.weight")


def qwen35moe(folder):
    case_model("qwen35moe").save_pretrained(folder, save_original_format=False)  # one tensor for all experts
    wrap_config(folder, "qwen3_5_moe")
    move_tensors(folder, "model.language_model.", "mtp.layers.0.mlp.experts.0.up_proj.weight")


def qwen3moe(folder):
    older_rope(folder, ["num_local_experts"], rope_theta=1e4, rope_scaling=None, num_experts=EXPERTS["num_experts"])


def ministral(folder):
    edit_config(folder, model_type="mistral")


def qwen2_yarn(folder):
    older_rope(folder, rope_theta=1e6, rope_scaling={**YARN, "attn_factor": 0.88})


def mixtral(folder):
    older_rope(folder, ["head_dim"], rope_theta=1e6)


def gemma2(folder):
    older_rope(folder, ["layer_types", "final_logit_softcapping"], rope_theta=1e4, hidden_act="gelu")


def gemma3(folder):
    defaults = ["layer_types", "hidden_activation", "rms_norm_eps", "tie_word_embeddings", "max_position_embeddings"]
    older_rope(folder, defaults, rope_scaling={"rope_type": "linear", "factor": 8.0})
    wrap_config(folder, "gemma3")
    unused = ["vision_tower.vision_model.post_layernorm.weight", "multi_modal_projector.mm_input_projection_weight"]
    move_tensors(folder, "language_model.model.", *unused)


def gemma4(folder):
    edit_config(folder, remove=["per_layer_config"], global_head_dim=64, use_bidirectional_attention="vision")
    wrap_config(folder, "gemma4")
    unused = [f"model.language_model.layers.4.self_attn.{name}.weight" for name in ("k_proj", "v_proj", "k_norm")]
    unused += [f"model.{name}.weight" for name in ("audio_tower.output_proj", "embed_vision.embedding_projection")]
    move_tensors(folder, "model.language_model.", *unused)


def gpt_oss(folder):
    older_rope(folder, rope_theta=150000, rope_scaling={**YARN, "truncate": False}, swiglu_limit=7.0)


def deepseek_v3(folder):
    scaling = {"type": "yarn", "factor": 8, "mscale": 1.0, "mscale_all_dim": 1.0, "beta_fast": 32, "beta_slow": 1}
    scaling["original_max_position_embeddings"] = 64
    newer = ["rope_interleave", "head_dim", "qk_head_dim"]
    older_rope(folder, newer, rope_scaling=scaling, scoring_func="sigmoid", num_nextn_predict_layers=1)
    add_tensors(folder, "model.layers.3.eh_proj.weight", "model.layers.3.mlp.experts.0.up_proj.weight")


def granite4(folder):
    older_rope(folder, layer_types=["mamba", "attention", "mamba"], position_embedding_type="nope")
    edit_config(folder, time_step_limit=[0.0, float("inf")], note='a "NaN" \\')  # Python writes a bare Infinity


def lfm2(folder):
    older_rope(folder, ["layer_types", "tie_word_embeddings"], full_attn_idxs=[1], rope_theta=1e6)


def phi3_longrope(folder):
    scaling = {"type": "su", "short_factor": LONGROPE["short_factor"], "long_factor": LONGROPE["long_factor"]}
    older_rope(folder, rope_scaling=scaling, rope_theta=1e4, partial_rotary_factor=0.75)


def gpt_neox_serial(folder):
    older_rope(folder, rotary_pct=0.5, rotary_emb_base=500)
    buffers = ("bias", "masked_bias", "rotary_emb.inv_freq")
    add_tensors(folder, *(f"gpt_neox.layers.0.attention.{name}" for name in buffers))


def starcoder2(folder):
    older_rope(folder, ["tie_word_embeddings"], rope_theta=1e5, mlp_type="default", norm_type="layer_norm")


LAYOUTS = [qwen35, qwen35moe, qwen3moe, mixtral, gemma2, gemma3, gemma4, gpt_oss, deepseek_v3, granite4, lfm2]
LAYOUTS += [ministral, qwen2_yarn, phi3_longrope, gpt_neox_serial, starcoder2]


def copy_of(case, tmp_path):
    return shutil.copytree(saved_case(case)[0], tmp_path / "model")


@pytest.mark.parametrize("publish", LAYOUTS)
def test_a_published_layout_gives_the_same_logits(publish, tmp_path):
    case = publish.__name__.replace("_", "-")
    folder = copy_of(case, tmp_path)
    publish(folder)
    assert_same_logits(saved_case(case)[1], ingot_logits(folder, TOKENS, "reference"))


@pytest.mark.parametrize(
    ("case", "tensor"),
    [
        ("mixtral", "model.layers.0.block_sparse_moe.experts.3.w2.weight"),
        ("qwen3moe", "model.layers.0.mlp.experts.7.gate_proj.weight"),
        ("deepseek-v3", "model.layers.1.mlp.experts.15.up_proj.weight"),
        ("granite4", "model.layers.0.block_sparse_moe.input_linear.weight"),
        ("gpt-neox", "embed_out.weight"),
        ("mamba", "backbone.embeddings.weight"),
    ],
)
def test_the_saved_cases_already_have_their_published_tensor_names(case, tensor):
    assert f'"{tensor}"'.encode() in (saved_case(case)[0] / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("case", "changes", "cause"),
    [
        ("gpt-oss", {"quantization_config": {"quant_method": "awq"}}, "awq"),
        ("llama", {"num_attention_heads": 3, "head_dim": None}, "num_key_value_heads = 2 but the tensors need 1"),
        ("qwen3", {"num_attention_heads": 4}, "num_attention_heads = 4 but the tensors need 6"),
        ("gemma2", {"hidden_size": 64}, "hidden_size = 64"),
        ("llama", {"vocab_size": 300}, "vocab_size = 300"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("gpt-oss", {"swiglu_limit": 9}, "swiglu_limit"),
        ("deepseek-v3", {"scoring_func": "softmax"}, "scoring_func"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"rope_parameters": {"rope_theta": 5}}, "by layer type"),
        ("gemma4", {"per_layer_config": {"1": {"sliding_window": 3}}}, "per_layer_config sets sliding_window"),
        ("qwen35", {"layer_types": ["sliding_attention"] * 4}, "sliding_attention"),
        ("phi3-longrope", {"rope_parameters": {**LONGROPE, "long_factor": [1]}}, "6 frequencies, but 1 factors"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused(case, changes, cause, tmp_path):
    folder = copy_of(case, tmp_path)
    edit_config(folder, **changes)
    assert cause in refusal("inspect", folder)


def test_mxfp4_experts_in_safetensors_have_the_values_that_transformers_reads(tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    model, folder, packed = case_model("gpt-oss"), copy_of("gpt-oss", tmp_path), {}
    experts = {name: weight for name, weight in model.named_parameters() if weight.dim() == 3}
    for name, weight in experts.items():
        shape = (weight.shape[0], weight.shape[2], weight.shape[1] // 32)
        blocks, scales = torch.randint(256, (*shape, 16)).byte(), torch.randint(121, 124, shape).byte()
        packed |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        weight.data = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    edit_tensors(folder, lambda tensors: {name: tensors[name] for name in tensors.keys() - experts} | packed)
    edit_config(folder, quantization_config={"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]})
    assert "MXFP4" in ingot_json("inspect", folder, "--json")["bytes_by_type"]
    assert_same_logits(transformers_logits(model, TOKENS), ingot_logits(folder, TOKENS, "reference"))


def test_latent_attention_holds_each_latent_once():
    layers, latent, rotated = 3, 32, 16
    report = ingot_json("inspect", saved_case("deepseek-v3")[0], "--json", "--kv", "f16", "--context", 512)
    assert report["context_bytes"] == 512 * layers * (latent + rotated) * 2


def test_mxfp4_experts_in_a_gguf_have_the_values_that_llama_cpp_reads(tmp_path):
    small = quantize(write_gguf(case_model("gpt-oss"), tmp_path / "whole.gguf"), tmp_path / "small.gguf", "MXFP4_MOE")
    assert "MXFP4" in ingot_json("inspect", small, "--json")["bytes_by_type"]
    widened = quantize(small, tmp_path / "widened.gguf", "F32", "--allow-requantize")
    assert_same_logits(ingot_logits(widened, TOKENS, "reference"), ingot_logits(small, TOKENS, "reference"))


@pytest.mark.parametrize("case", ["qwen35moe", "deepseek-v3", "granite4", "gemma4-moe", "mamba", "gpt-oss-whole-ramp"])
def test_a_quantised_gguf_is_no_further_from_the_original_than_in_llama_cpp(case, tmp_path):
    path = quantize(write_gguf(case_model(case), tmp_path / "whole.gguf"), tmp_path / "small.gguf", "Q8_0")
    expected = saved_case(case)[1]
    # The median, since a token whose choice of experts was close may now go to another.
    ours, theirs = (
        np.median(np.abs(logits - expected))
        for logits in (ingot_logits(path, TOKENS, "cpu"), llama_cpp_logits(path, TOKENS, chunk=16))
    )
    assert ours < 1.25 * theirs


def test_older_and_neutral_gguf_keys_are_accepted_but_not_with_other_values(tmp_path):
    model, path = case_model("llama-biased"), tmp_path / "model.gguf"
    keys = {"rope.scaling.type": None, "rope.scaling.factor": None, "rope.scale_linear": 4.0}
    keys |= {"tensor_data_layout": "Meta AI original pth", "pooling_type": 0, "rope.scaling.attn_factor": 1.0}
    write_gguf(model, path, **keys)
    assert_same_logits(saved_case("llama-biased")[1], ingot_logits(path, TOKENS, "reference"))
    for key, value in {"tensor_data_layout": "other", "pooling_type": 1, "rope.scaling.attn_factor": 2.0}.items():
        assert key in refusal("inspect", write_gguf(model, path, **{key: value}))


class Qwen35WithPrediction(Qwen35):
    def keys(self):
        return super().keys() | {"block_count": 5, "nextn_predict_layers": 1}

    def tensors(self):
        return super().tensors() | {"blk.4.nextn.enorm.weight": np.ones(96), "blk.4.attn_norm.weight": np.ones(96)}


class DeepSeekUnabsorbed(DeepSeek):
    """As converted before llama.cpp had latent attention."""

    def keys(self):
        config = self.config
        sizes = {"attention.key_length": config.qk_head_dim, "attention.value_length": config.v_head_dim}
        keys = {key: value for key, value in super().keys().items() if not key.endswith("_mla")}
        return keys | sizes | {"attention.head_count_kv": config.num_attention_heads}

    def convert(self, name, tensor):
        return [(name, tensor)] if "kv_b_proj" in name else super().convert(name, tensor)


@pytest.mark.parametrize(
    ("case", "conversion", "architecture"),
    [
        ("qwen35", Qwen35WithPrediction, "qwen35"),
        ("deepseek-v3", DeepSeekUnabsorbed, "deepseek2"),
        ("gpt-oss", GptOss, "gpt-oss"),
    ],
)
def test_another_form_of_a_gguf_gives_the_same_logits(case, conversion, architecture, tmp_path):
    path = conversion(case_model(case), architecture).write(tmp_path / "model.gguf")
    assert_same_logits(saved_case(case)[1], ingot_logits(path, TOKENS, "reference"))
