"""Tiny models that say what a test tells them to: each token decides the next, whatever came before it."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH = 320  # of the hidden state and of the vocabulary, so that embeddings can be one-hot
END = "<|im_end|>"
# The prompt ends with the last message's last character, which is the cue for a script.
TEMPLATE = """{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{%- endfor %}<|im_start|>assistant
{{ messages[-1].content[-1:] }}"""
BYTE_LEVEL = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


def spelling(piece):
    return BYTE_LEVEL.pre_tokenize_str(piece)[0][0]


def scripted_model(folder, scripts, template=TEMPLATE, context=4096):
    """`scripts` maps a character to the pieces that follow it, each of which is a token, and may appear only once.

    After a script comes the end token. Any other token is followed by the script of `None`, or else by z for ever.
    """
    pieces = [spelling(piece) for script in scripts.values() for piece in script]
    assert len(set(pieces)) == len(pieces)
    spellings = dict.fromkeys([*sorted(BYTE_LEVEL.alphabet()), *pieces])
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(spellings)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = BYTE_LEVEL, decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", END])

    def token(piece):
        return tokenizer.token_to_id(spelling(piece))

    following = np.full(WIDTH, token(scripts.get(None, "z")[0]))
    for cue, script in scripts.items():
        for piece, after in zip([cue, *script], [*script, END], strict=True):
            if piece is not None:
                following[token(piece)] = token(after)
    head = np.zeros((WIDTH, WIDTH), np.float32)
    head[following, range(WIDTH)] = 2
    # Where a grammar forbids the script, it takes a short way through the JSON.
    for mark, lift in {END: 0.1, "{": 0.1, "}": 0.1, '"': 0.15}.items():
        head[token(mark)] += lift
    head[token("}"), token("{")] += 0.1

    random = np.random.default_rng(0)
    shapes = {f"self_attn.{name}_proj": (32, WIDTH) for name in "qkv"} | {"self_attn.o_proj": (WIDTH, 32)}
    shapes |= {"mlp.gate_proj": (32, WIDTH), "mlp.up_proj": (32, WIDTH), "mlp.down_proj": (WIDTH, 32)}
    tensors = {f"model.layers.0.{name}": random.normal(0, 1e-3, shape) for name, shape in shapes.items()}
    for norm in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        tensors[f"model.{norm}"] = np.ones(WIDTH)
    tensors |= {"model.embed_tokens": np.eye(WIDTH), "lm_head": head}
    config = {"model_type": "llama", "vocab_size": WIDTH, "hidden_size": WIDTH, "intermediate_size": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 32, "max_position_embeddings": context}
    config |= {"rms_norm_eps": 1e-6, "tie_word_embeddings": False, "eos_token_id": token(END)}

    folder.mkdir(parents=True)
    save_file(
        {f"{name}.weight": value.astype(np.float32) for name, value in tensors.items()}, folder / "model.safetensors"
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<|im_start|>", "eos_token": END}))
    (folder / "chat_template.jinja").write_text(template)
    return folder
