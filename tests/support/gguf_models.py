"""Writes a Transformers model as a GGUF, with the `gguf` package's names and none of Ingot's knowledge.

A test believes such a file only once llama.cpp gives Transformers' logits from it.
"""

import gguf
import numpy as np

ARCHITECTURES = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}


class Conversion:
    """What most families need. A subclass adds its own keys, and rearranges its own tensors."""

    def __init__(self, model, architecture):
        self.model, self.config, self.architecture = model, model.config, architecture
        self.head_width = getattr(self.config, "head_dim", None) or (
            self.config.hidden_size // self.config.num_attention_heads
        )

    def keys(self):
        config = self.config
        return {
            "vocab_size": config.vocab_size,
            "context_length": config.max_position_embeddings,
            "embedding_length": config.hidden_size,
            "block_count": config.num_hidden_layers,
            "feed_forward_length": getattr(config, "intermediate_size", 4 * config.hidden_size),
            "attention.head_count": config.num_attention_heads,
            "attention.head_count_kv": getattr(config, "num_key_value_heads", None),
            "attention.key_length": self.head_width,
            "attention.value_length": self.head_width,
            "attention.layer_norm_rms_epsilon": getattr(config, "rms_norm_eps", None),
            **self.rope_keys(getattr(config, "rope_parameters", None) or {}),
        }

    def rope_keys(self, rope):
        keys = {"rope.freq_base": float(rope["rope_theta"])} if "rope_theta" in rope else {}
        if rope.get("rope_type") in ("linear", "yarn"):
            keys |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": float(rope["factor"])}
            keys["rope.scaling.original_context_length"] = rope.get("original_max_position_embeddings")
        return keys

    def tensors(self):
        """By Hugging Face's names, or by GGUF's for those that it lacks."""
        return {name: weight.detach().float().numpy() for name, weight in self.model.named_parameters()}

    def write(self, path, **extra_keys):
        writer = gguf.GGUFWriter(path, self.architecture)
        writer.add_tokenizer_model("no_vocab")
        adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32}
        adders |= {str: writer.add_string, list: writer.add_array}
        for key, value in {**self.keys(), **extra_keys}.items():
            if value is not None:
                adders[type(value)](f"{self.architecture}.{key}", value)
        names = gguf.get_tensor_name_map(ARCHITECTURES[self.architecture], self.config.num_hidden_layers)
        for name, tensor in self.tensors().items():
            stored = names.get_name(name, try_suffixes=(".weight", ".bias")) or name
            writer.add_tensor(stored, np.ascontiguousarray(tensor, np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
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
    def keys(self):
        return {**super().keys(), "attention.layer_norm_epsilon": self.config.layer_norm_epsilon}

    def tensors(self):
        return {name: tensor.T if ".c_" in name else tensor for name, tensor in super().tensors().items()}


CONVERSIONS = {
    "llama": (Llama, "llama"),
    "qwen2": (Conversion, "qwen2"),
    "qwen3": (Conversion, "qwen3"),
    "gpt2": (Gpt2, "gpt2"),
}


def write_gguf(model, path, **extra_keys):
    conversion, architecture = CONVERSIONS[model.config.model_type]
    return conversion(model, architecture).write(path, **extra_keys)
