"""Small Transformers models in which every weight matters, so that a wrong or missing op shows in the logits."""

import json

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 320
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
# Enough to cross two pages, every window and every original RoPE length that the tests use.
TOKENS = np.random.default_rng(7).integers(3, VOCABULARY, 150).tolist()


@torch.no_grad()
def randomise(model, seed=0):
    generator = torch.Generator().manual_seed(seed)
    learnt_buffers = [(name, buffer) for name, buffer in model.named_buffers() if name in model.state_dict()]
    for name, weight in [*model.named_parameters(), *learnt_buffers]:
        noise = torch.randn(weight.shape, generator=generator)
        if weight.dim() == 1:
            # Norms' gains start at 1, or at 0 where the model adds 1 itself; other vectors keep their own offsets.
            weight.add_(0.3 * noise)
        elif "experts.gate_up_proj" in name and model.config.model_type == "gpt_oss":
            weight.copy_(4 * noise / weight.shape[-2] ** 0.5)  # enough to meet its clamp
        elif ("embed" in name and "embed_out" not in name) or ".wte." in name or ".wpe." in name:
            weight.copy_(noise)
        else:
            weight.copy_(noise / weight.shape[-1] ** 0.5)
    # Real models carry a few channels that are far larger than the rest, on their first tokens above all.
    model.get_input_embeddings().weight[TOKENS[0], [5, 40]] = torch.tensor([100.0, -100.0])
    head = model.get_output_embeddings()
    if head is not None and head.weight is not model.get_input_embeddings().weight:
        head.weight.mul_(4)
    return model


def seeded_model(model_type, base=SMALL, auto=AutoModelForCausalLM, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **json.loads(json.dumps({**base, **settings})))
    return randomise(auto.from_config(config, attn_implementation="eager", dtype=torch.float32).eval())


def byte_tokenizer():
    """A token for each byte, and then the control tokens of a chat."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return tokenizer


def edit_config(folder, remove=(), **changes):
    path = folder / "config.json"
    config = {key: value for key, value in json.loads(path.read_text()).items() if key not in remove}
    path.write_text(json.dumps({**config, **changes}))


def edit_tensors(folder, change):
    """`change` alters a dictionary of the tensors, or returns another."""
    from safetensors.torch import load_file, save_file

    path = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    changed = change(tensors)
    save_file(changed if isinstance(changed, dict) else tensors, path, metadata={"format": "pt"})
