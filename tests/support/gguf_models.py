"""Writes a Transformers model as a GGUF, with the `gguf` package's names and none of Ingot's knowledge.

A test believes such a file only once llama.cpp gives Transformers' logits from it.
"""

import gguf
import numpy as np

ARCHITECTURES = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}


def finish_gguf(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def in_block(name, stored):
    return f"blk.{name.split('layers.')[1].split('.')[0]}.{stored}"


class Conversion:
    """What most families need. A subclass adds its own keys, and rearranges its own tensors."""

    def __init__(self, model, architecture):
        self.model, self.config, self.architecture = model, model.config, architecture
        self.head_width = self.setting("head_dim") or self.config.hidden_size // self.setting("num_attention_heads")

    def setting(self, *names):
        """The first of these that the config has."""
        settings = self.config.to_dict()
        settings |= {alias: settings[name] for alias, name in self.config.attribute_map.items() if name in settings}
        return next((settings[name] for name in names if settings.get(name) is not None), None)

    def keys(self):
        config = self.config
        return {
            "vocab_size": config.vocab_size,
            "context_length": config.max_position_embeddings,
            "embedding_length": config.hidden_size,
            "block_count": config.num_hidden_layers,
            "feed_forward_length": getattr(config, "intermediate_size", 4 * config.hidden_size),
            "attention.head_count": config.num_attention_heads,
            "attention.head_count_kv": self.setting("num_key_value_heads"),
            "attention.key_length": self.head_width,
            "attention.value_length": self.head_width,
            "attention.layer_norm_rms_epsilon": self.setting("rms_norm_eps", "norm_eps"),
            "attention.layer_norm_epsilon": self.setting("layer_norm_eps", "layer_norm_epsilon", "norm_epsilon"),
            "expert_count": self.setting("num_local_experts", "num_experts"),
            "expert_used_count": self.setting("num_experts_per_tok", "top_k_experts"),
            "expert_feed_forward_length": self.setting("moe_intermediate_size"),
            **self.rope_keys(self.setting("rope_parameters") or {}),
        }

    def rope_keys(self, rope):
        keys = {"rope.freq_base": float(rope["rope_theta"])} if "rope_theta" in rope else {}
        if rope.get("rope_type") in ("linear", "yarn"):
            keys |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": float(rope["factor"])}
            keys["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")
        return keys

    def tensors(self):
        """By Hugging Face's names, or by GGUF's for those that it lacks."""
        tensors = {name: weight.float().numpy() for name, weight in self.model.state_dict().items()}
        if self.setting("tie_word_embeddings"):
            tensors.pop("lm_head.weight", None)
        return dict(entry for name, tensor in tensors.items() for entry in self.convert(name, tensor))

    def convert(self, name, tensor):
        """What one tensor becomes, as pairs of a name and a tensor."""
        if name.endswith("experts.gate_up_proj"):
            for part, half in zip(("gate", "up"), np.split(tensor, 2, axis=1), strict=True):
                yield in_block(name, f"ffn_{part}_exps.weight"), half
        elif name.endswith("experts.down_proj"):
            yield in_block(name, "ffn_down_exps.weight"), tensor
        elif name.endswith("mlp.gate.weight"):
            yield in_block(name, "ffn_gate_inp.weight"), tensor
        elif name.endswith("A_log"):
            yield name, -np.exp(tensor)
        elif name.endswith("dt_bias"):
            yield in_block(name, "ssm_dt.bias"), tensor
        else:
            yield name, tensor.squeeze(1) if "conv" in name and tensor.ndim == 3 else tensor

    def add_tokenizer(self, writer):
        writer.add_tokenizer_model("no_vocab")

    def write(self, path, **extra_keys):
        writer = gguf.GGUFWriter(path, self.architecture)
        self.add_tokenizer(writer)
        adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32}
        adders |= {str: writer.add_string, list: writer.add_array}
        for key, value in {**self.keys(), **extra_keys}.items():
            if value is not None:
                adders[type(value)](f"{self.architecture}.{key}", value)
        names = gguf.get_tensor_name_map(ARCHITECTURES[self.architecture], self.config.num_hidden_layers)
        for name, tensor in self.tensors().items():
            stored = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
            writer.add_tensor(stored, np.ascontiguousarray(tensor, np.float32))
        finish_gguf(writer)
        return path


class Llama(Conversion):
    def tensors(self):
        tensors = super().tensors()
        for name, tensor in tensors.items():
            if ".q_proj." in name or ".k_proj." in name:
                halves = tensor.reshape(-1, 2, self.head_width // 2, *tensor.shape[1:])
                tensors[name] = halves.swapaxes(1, 2).reshape(tensor.shape)
        if self.config.rope_parameters["rope_type"] == "llama3":
            plain = self.config.rope_parameters["rope_theta"] ** -(np.arange(0, self.head_width, 2) / self.head_width)
            tensors["rope_freqs.weight"] = plain / self.model.model.rotary_emb.inv_freq.numpy()
        return tensors


class Gpt2(Conversion):
    def convert(self, name, tensor):
        yield name, tensor.T if ".c_" in name else tensor


class Qwen35(Conversion):
    def keys(self):
        config, rope = self.config, self.config.rope_parameters
        return super().keys() | {
            "rope.dimension_count": int(self.head_width * rope["partial_rotary_factor"]),
            "rope.dimension_sections": [*rope["mrope_section"], 0],
            "ssm.conv_kernel": config.linear_conv_kernel_dim,
            "ssm.state_size": config.linear_key_head_dim,
            "ssm.group_count": config.linear_num_key_heads,
            "ssm.time_step_rank": config.linear_num_value_heads,
            "ssm.inner_size": config.linear_num_value_heads * config.linear_value_head_dim,
            "full_attention_interval": 4,
            "expert_shared_feed_forward_length": self.setting("shared_expert_intermediate_size"),
        }

    def tiled(self, tensor):
        """Takes the rows of one value head from each key head's group in turn."""
        groups, heads = self.config.linear_num_key_heads, self.config.linear_num_value_heads
        return tensor.reshape(groups, heads // groups, -1).swapaxes(0, 1).reshape(tensor.shape)

    def convert(self, name, tensor):
        keys = 2 * self.config.linear_num_key_heads * self.config.linear_key_head_dim
        if "in_proj_qkv" in name or "conv1d" in name:
            tensor = np.concatenate([tensor[:keys], self.tiled(tensor[keys:])])
        elif "linear_attn.out_proj" in name:
            tensor = self.tiled(tensor.T).T
        elif "linear_attn" in name:
            tensor = tensor if ".norm." in name else self.tiled(tensor)
        elif name.endswith("norm.weight"):
            tensor = tensor + 1
        yield from super().convert(name, tensor)


class Gemma(Conversion):
    def keys(self):
        rope = self.config.rope_parameters
        return super().keys() | {
            "attention.sliding_window": self.config.sliding_window,
            "attn_logit_softcapping": self.setting("attn_logit_softcapping"),
            "final_logit_softcapping": self.setting("final_logit_softcapping"),
            "rope.freq_base_swa": rope.get("sliding_attention", {}).get("rope_theta"),
            **self.rope_keys(rope.get("full_attention", {})),
        }

    def convert(self, name, tensor):
        yield name, tensor + 1 if name.endswith("norm.weight") else tensor


class Gemma4(Gemma):
    def __init__(self, model, architecture):
        super().__init__(model, architecture)
        self.layers = model.model.layers
        self.full_width = self.layers[-1].self_attn.head_dim

    def keys(self):
        config, attentions = self.config, [layer.self_attn for layer in self.layers]
        keys = super().keys() | {
            "feed_forward_length": [layer.mlp.intermediate_size for layer in self.layers],
            "attention.head_count_kv": [config.num_attention_heads // a.num_key_value_groups for a in attentions],
            "attention.shared_kv_layers": config.num_kv_shared_layers,
            "attention.sliding_window_pattern": [a.is_sliding for a in attentions],
            "embedding_length_per_layer_input": config.hidden_size_per_layer_input,
        }
        for key in ("attention.key_length", "attention.value_length", "rope.dimension_count"):
            keys |= {key: self.full_width, f"{key}_swa": attentions[0].head_dim}
        return keys

    def tensors(self):
        turned = self.model.model.rotary_emb.full_attention_inv_freq.numpy() > 0
        return super().tensors() | {"rope_freqs.weight": np.where(turned, 1, 1e30)}

    def convert(self, name, tensor):
        stored = {"scale": "ffn_gate_inp.scale", "per_expert_scale": "ffn_down_exps.scale"}.get(name.split(".")[-1])
        yield in_block(name, stored) if stored else name.removesuffix(".weight") + ".weight", tensor


class GptOss(Conversion):
    def keys(self):
        return super().keys() | {
            "attention.sliding_window": self.config.sliding_window,
            "expert_feed_forward_length": self.config.intermediate_size,
        }

    def convert(self, name, tensor):
        if ".experts." not in name:
            yield name + ".weight" if name.endswith("sinks") else name, tensor
            return
        kind, tensor = ("bias", tensor) if name.endswith("bias") else ("weight", tensor.swapaxes(1, 2))
        parts = {"gate": tensor[:, 0::2], "up": tensor[:, 1::2]} if "gate_up" in name else {"down": tensor}
        for part, values in parts.items():
            yield in_block(name, f"ffn_{part}_exps.{kind}"), values


class DeepSeek(Conversion):
    def keys(self):
        config = self.config
        return super().keys() | {
            "attention.head_count_kv": 1,
            "attention.q_lora_rank": config.q_lora_rank,
            "attention.kv_lora_rank": config.kv_lora_rank,
            "attention.key_length": config.kv_lora_rank + config.qk_rope_head_dim,
            "attention.value_length": config.kv_lora_rank,
            "attention.key_length_mla": config.qk_head_dim,
            "attention.value_length_mla": config.v_head_dim,
            "rope.dimension_count": config.qk_rope_head_dim,
            "rope.scaling.yarn_log_multiplier": 0.1 * config.rope_parameters["mscale_all_dim"],
            "leading_dense_block_count": config.first_k_dense_replace,
            "expert_shared_count": config.n_shared_experts,
            "expert_group_count": config.n_group,
            "expert_group_used_count": config.topk_group,
            "expert_weights_scale": config.routed_scaling_factor,
            "expert_weights_norm": config.norm_topk_prob,
            "expert_gating_func": int(gguf.ExpertGatingFuncType.SIGMOID),
        }

    def convert(self, name, tensor):
        if "kv_b_proj" in name:
            by_head = tensor.reshape(self.config.num_attention_heads, -1, self.config.kv_lora_rank)
            keys, values = np.split(by_head, [self.config.qk_nope_head_dim], axis=1)
            yield name.replace("kv_b", "k_b"), keys.swapaxes(1, 2)
            yield name.replace("kv_b", "v_b"), values
        else:
            yield from super().convert(name.replace("correction_bias", "correction.bias"), tensor)


class Mamba(Conversion):
    def keys(self):
        config = self.config
        return {
            "vocab_size": config.vocab_size,
            "context_length": 2**20,
            "embedding_length": config.hidden_size,
            "block_count": config.num_hidden_layers,
            "feed_forward_length": 0,
            "attention.head_count": 0,
            "attention.layer_norm_rms_epsilon": config.layer_norm_epsilon,
            "ssm.conv_kernel": config.conv_kernel,
            "ssm.inner_size": config.intermediate_size,
            "ssm.state_size": config.state_size,
            "ssm.time_step_rank": config.time_step_rank,
            "ssm.dt_b_c_rms": False,
        }


class Hybrid(Conversion):
    def keys(self):
        heads = [self.config.num_key_value_heads * (kind == "full_attention") for kind in self.config.layer_types]
        return super().keys() | {"attention.head_count_kv": heads, "shortconv.l_cache": self.setting("conv_L_cache")}


class Granite(Llama):
    def keys(self):
        return super().keys() | {
            "attention.scale": self.config.attention_multiplier,
            "embedding_scale": self.config.embedding_multiplier,
            "residual_scale": self.config.residual_multiplier,
            "logit_scale": self.config.logits_scaling,
        }


class GraniteHybrid(Hybrid, Granite):
    def keys(self):
        config = self.config
        return super().keys() | {
            "expert_shared_feed_forward_length": config.shared_intermediate_size,
            "rope.scaling.finetuned": config.position_embedding_type == "rope",
            "ssm.conv_kernel": config.mamba_d_conv,
            "ssm.state_size": config.mamba_d_state,
            "ssm.group_count": config.mamba_n_groups,
            "ssm.inner_size": config.mamba_expand * config.hidden_size,
            "ssm.time_step_rank": config.mamba_n_heads,
        }

    def convert(self, name, tensor):
        if "shared_mlp.input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(tensor, 2), strict=True):
                yield in_block(name, f"ffn_{part}_shexp.weight"), half
        elif "router" in name:
            yield in_block(name, "ffn_gate_inp.weight"), tensor
        else:
            yield from super().convert(name, tensor[:, None] if name.endswith(("A_log", ".D")) else tensor)


class Phi3(Conversion):
    def keys(self):
        rope = self.config.rope_parameters
        return super().keys() | {
            "attention.sliding_window": 0,
            "rope.dimension_count": 2 * len(rope["long_factor"]),
            "rope.scaling.original_context_length": self.config.original_max_position_embeddings,
            "rope.scaling.attn_factor": self.model.model.rotary_emb.attention_scaling,
        }

    def tensors(self):
        rope = self.config.rope_parameters
        return super().tensors() | {f"rope_factors_{kind}.weight": rope[f"{kind}_factor"] for kind in ("long", "short")}


class GptNeoX(Conversion):
    def keys(self):
        return super().keys() | {
            "rope.dimension_count": int(self.head_width * self.config.rope_parameters["partial_rotary_factor"]),
            "use_parallel_residual": self.config.use_parallel_residual,
        }

    def convert(self, name, tensor):
        if "query_key_value" in name:
            tensor = tensor.reshape(self.config.num_attention_heads, 3, -1).swapaxes(0, 1).reshape(tensor.shape)
        yield name, tensor


CONVERSIONS = {
    "llama": (Llama, "llama"),
    "mixtral": (Llama, "llama"),
    "qwen2": (Conversion, "qwen2"),
    "qwen3": (Conversion, "qwen3"),
    "qwen3_moe": (Conversion, "qwen3moe"),
    "qwen3_5_text": (Qwen35, "qwen35"),
    "qwen3_5_moe_text": (Qwen35, "qwen35moe"),
    "gemma2": (Gemma, "gemma2"),
    "gemma3_text": (Gemma, "gemma3"),
    "gemma4_text": (Gemma4, "gemma4"),
    "gpt_oss": (GptOss, "gpt-oss"),
    "deepseek_v3": (DeepSeek, "deepseek2"),
    "mamba": (Mamba, "mamba"),
    "granite": (Granite, "granite"),
    "granitemoehybrid": (GraniteHybrid, "granitehybrid"),
    "lfm2": (Hybrid, "lfm2"),
    "phi3": (Phi3, "phi3"),
    "gpt2": (Gpt2, "gpt2"),
    "gpt_neox": (GptNeoX, "gptneox"),
    "starcoder2": (Conversion, "starcoder2"),
    "olmo2": (Conversion, "olmo2"),
}


def write_gguf(model, path, **extra_keys):
    conversion, architecture = CONVERSIONS[model.config.model_type]
    return conversion(model, architecture).write(path, **extra_keys)
