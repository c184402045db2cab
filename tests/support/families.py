"""The seeded models that cover each family and each of its options."""

import functools
import tempfile
from pathlib import Path

from support.logits import transformers_logits
from support.seeded_models import TOKENS, seeded_model

ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
YARN = {"rope_type": "yarn", "factor": 8.0, **ORIGINAL}
LONGROPE = {
    "rope_type": "longrope",
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    "long_factor": [1.2, 2.0, 3.0, 5.0, 7.0, 9.0],
}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"


def rope(theta, **settings):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": theta, **settings}}


def rope_by_layer(sliding, full):
    return {"rope_parameters": {SLIDING: sliding["rope_parameters"], FULL: full["rope_parameters"]}}


EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
QWEN35 = {
    "head_dim": 32,
    "num_hidden_layers": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    **rope(1e4, partial_rotary_factor=0.5, mrope_section=[3, 3, 2], mrope_interleaved=True),
}
GEMMA = {"head_dim": 32, "sliding_window": 24}
GEMMA3_ROPE = rope_by_layer(rope(1e4), rope(1e6, rope_type="linear", factor=8.0))
GEMMA4 = {
    **GEMMA,
    "global_head_dim": 64,
    "num_hidden_layers": 5,
    "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL],
    "final_logit_softcapping": 30.0,
    "vocab_size_per_layer_input": 320,
}
GEMMA4_MOE = {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 64}
GPT_OSS = {"head_dim": 32, "sliding_window": 24, "num_local_experts": 8}
DEEPSEEK = {
    "num_key_value_heads": 6,
    "q_lora_rank": 64,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 32,
    "v_head_dim": 48,
    "first_k_dense_replace": 1,
    "n_routed_experts": 16,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
}
GRANITE = {"embedding_multiplier": 2.0, "attention_multiplier": 0.4, "residual_multiplier": 0.6, "logits_scaling": 0.7}
GRANITE4 = {
    **GRANITE,
    "layer_types": [LINEAR, FULL, LINEAR],
    "mamba_n_heads": 6,
    "mamba_d_state": 16,
    "mamba_chunk_size": 32,
    "shared_intermediate_size": 64,
}

# name: (model_type, settings, whether llama.cpp can run it from a GGUF)
CASES = {
    "llama": ("llama", {**rope(5e4), "rms_norm_eps": 0.01}, True),
    "llama-biased": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, **rope(1e4, rope_type="linear", factor=4.0)},
        True,
    ),
    "llama3": ("llama", {"tie_word_embeddings": True, "head_dim": 32, **rope(5e5, **LLAMA3)}, True),
    "mistral": ("mistral", {"sliding_window": 24, "hidden_act": "gelu"}, False),
    "ministral": ("ministral", {"sliding_window": 24, "head_dim": 16, "layer_types": [FULL, SLIDING, FULL]}, False),
    "mixtral": ("mixtral", {"num_local_experts": 4}, True),
    "qwen2-yarn": ("qwen2", rope(1e6, **YARN), True),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}, False),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True, **rope(1e6)}, True),
    "qwen3-yarn": ("qwen3", rope(1e3, **YARN, truncate=False, beta_fast=8, mscale=2.0, mscale_all_dim=0.5), False),
    "qwen3moe": ("qwen3_moe", {**EXPERTS, "norm_topk_prob": True}, True),
    "qwen3moe-mixed": (
        "qwen3_moe",
        {**EXPERTS, "mlp_only_layers": [1], "use_sliding_window": True, "sliding_window": 24},
        False,
    ),
    "qwen35": ("qwen3_5_text", {**QWEN35, "tie_word_embeddings": True}, True),
    "qwen35moe": ("qwen3_5_moe_text", {**QWEN35, **EXPERTS, "shared_expert_intermediate_size": 32}, True),
    "gemma2": ("gemma2", {**GEMMA, "query_pre_attn_scalar": 32, "attn_logit_softcapping": 3.0}, True),
    "gemma3": ("gemma3_text", {**GEMMA, **GEMMA3_ROPE, "query_pre_attn_scalar": 32, "num_hidden_layers": 7}, True),
    "gemma4": (
        "gemma4_text",
        {**GEMMA4, "hidden_size_per_layer_input": 32, "num_kv_shared_layers": 2, "use_double_wide_mlp": True},
        True,
    ),
    "gemma4-moe": (
        "gemma4_text",
        {
            **GEMMA4,
            **GEMMA4_MOE,
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
        },
        True,
    ),
    # llama.cpp rounds the ends of YaRN's ramp, which gpt-oss does not. With the second base they are whole numbers.
    "gpt-oss": ("gpt_oss", {**GPT_OSS, **rope(1.5e5, **YARN, truncate=False)}, False),
    "gpt-oss-whole-ramp": ("gpt_oss", {**GPT_OSS, **rope(10765.0, **YARN, truncate=False)}, True),
    "deepseek-v3": ("deepseek_v3", {**DEEPSEEK, **rope(1e4, **YARN, mscale=1.0, mscale_all_dim=1.0)}, True),
    "deepseek-v3-plain": (
        "deepseek_v3",
        {**DEEPSEEK, "q_lora_rank": None, "rope_interleave": False, "norm_topk_prob": False, "attention_bias": True},
        False,
    ),
    "mamba": ("mamba", {"intermediate_size": 192, "time_step_rank": 32}, True),
    "granite": ("granite", GRANITE, True),
    "granite4": ("granitemoehybrid", {**GRANITE4, "num_local_experts": 4}, True),
    "granite4-dense": (
        "granitemoehybrid",
        {
            **GRANITE4,
            "num_local_experts": 0,
            "position_embedding_type": "rope",
            "mamba_n_groups": 2,
            "mamba_proj_bias": True,
            "time_step_limit": [0.5, 2.0],
        },
        False,
    ),
    "lfm2": ("lfm2", {"layer_types": ["conv", FULL, "conv"], "block_auto_adjust_ff_dim": False}, True),
    "phi3": ("phi3", {"sliding_window": 24}, False),
    "phi3-longrope": ("phi3", {**ORIGINAL, **rope(1e4, **LONGROPE)}, True),
    "gpt2": ("gpt2", {"intermediate_size": 384, "num_key_value_heads": 6}, True),
    "gpt2-scaled": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}, False),
    "gpt-neox": ("gpt_neox", {"num_key_value_heads": 6}, True),
    "gpt-neox-serial": ("gpt_neox", {"use_parallel_residual": False, **rope(500.0, partial_rotary_factor=0.5)}, False),
    "starcoder2": ("starcoder2", rope(1e5), True),
    "starcoder2-sliding": ("starcoder2", {"sliding_window": 24, "use_bias": False}, False),
    "olmo2": ("olmo2", rope(5e5), True),
}


def case_model(name):
    model_type, settings, _ = CASES[name]
    return seeded_model(model_type, **settings)


@functools.cache
def scratch_folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def saved_case(name):
    """A folder that lasts for the whole run, and Transformers' logits for TOKENS."""
    model, folder = case_model(name), Path(scratch_folder().name) / name
    model.save_pretrained(folder)
    expected = transformers_logits(model, TOKENS)
    assert expected.std() >= 3
    return folder, expected
