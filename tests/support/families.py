"""The seeded models that cover each family and each of its options."""

from support.seeded_models import seeded_model

ORIGINAL = {"original_max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
YARN = {"rope_type": "yarn", "factor": 8.0, **ORIGINAL}


def rope(theta, **settings):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": theta, **settings}}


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
    "qwen2-yarn": ("qwen2", rope(1e6, **YARN), True),
    "qwen2-sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": 70, "max_window_layers": 1}, False),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True, **rope(1e6)}, True),
    "qwen3-yarn": ("qwen3", rope(1e3, **YARN, truncate=False, beta_fast=8, mscale=2.0, mscale_all_dim=0.5), False),
    "gpt2": ("gpt2", {"intermediate_size": 384, "num_key_value_heads": 6}, True),
    "gpt2-scaled": ("gpt2", {"scale_attn_by_inverse_layer_idx": True, "activation_function": "relu"}, False),
}


def case_model(name):
    model_type, settings, _ = CASES[name]
    return seeded_model(model_type, **settings)
