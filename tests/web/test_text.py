"""A browser's module has the browser's regular expressions and Unicode tables, and must give the same tokens."""

import json
import shutil

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.browsers import NEEDS_MODULE, Refusal
from support.public_data import hub_model, truth
from support.scripted_models import scripted_model
from support.tokenizing import TEXTS, assert_each_equal, byte_level_model, load, tokenize
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

pytestmark = NEEDS_MODULE
WIDTH = 32
FAMILIES = [
    "llama-bpe",
    "qwen2",
    "qwen35",
    "olmo",
    "falcon",
    "deepseek-v3",
    "tekken",
    "gpt-4o",
    "bailingmoe",
    "seed-coder",
    "bloom",
]


def with_weights(folder, vocabulary):
    """The module opens only whole models."""
    shapes = {f"layers.0.self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    shapes |= dict.fromkeys(["layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"], WIDTH)
    shapes["embed_tokens"] = (vocabulary, WIDTH)
    tensors = {f"model.{name}.weight": np.zeros(shape, np.float16) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    config = {"model_type": "llama", "vocab_size": vocabulary, "hidden_size": WIDTH, "intermediate_size": WIDTH}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 64, "rms_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps({**config, "tie_word_embeddings": True}))
    return folder


def gguf_with_weights(path, keys):
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in keys.items():
        adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
        adders.get(type(value), writer.add_array)(name, value)
    sizes = {"context_length": 64, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "block_count": 1}
    for name, value in {**sizes, "attention.head_count": 1}.items():
        writer.add_uint32(f"llama.{name}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tensor("token_embd.weight", np.zeros((len(keys["tokenizer.ggml.tokens"]), WIDTH), np.float16))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((WIDTH, WIDTH), np.float16))
    for name in ("blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"):
        writer.add_tensor(f"{name}.weight", np.zeros(WIDTH, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def browser_ids(tab, model, texts):
    tab.open(model, device="cpu", threads=1)
    script = "return Promise.all(texts.map((text) => model.tokenize(text, { add_special_tokens: false })));"
    return tab.run(script, texts=texts)


def assert_same_as_tokenizers(tab, folder, texts=TEXTS):
    expected = [encoding.ids for encoding in load(folder).encode_batch_fast(texts, add_special_tokens=False)]
    assert_each_equal(browser_ids(tab, with_weights(folder, load(folder).get_vocab_size()), texts), expected, texts)


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2", "bert-bge", "deepseek-coder", "falcon", "starcoder"])
def test_published_vocabularies_give_their_published_ids(tab, name, tmp_path):
    path = truth(f"tokenizers/ggml-vocab-{name}.gguf")
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [[int(id) for id in line.split()] for line in path.with_suffix(".gguf.out").read_text().splitlines()]
    keys = {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items() if key.startswith("tokenizer")}
    model = gguf_with_weights(tmp_path / "model.gguf", keys)
    assert_each_equal(browser_ids(tab, model, texts + TEXTS), expected + tokenize(path, TEXTS), texts + TEXTS)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_pattern_splits_as_it_does_natively(tab, family, tmp_path):
    vocabulary, merges = byte_level_model()
    keys = {"model": "gpt2", "pre": family, "tokens": sorted(vocabulary, key=vocabulary.get), "bos_token_id": 0}
    keys["merges"] = [" ".join(pair) for pair in merges]
    model = gguf_with_weights(tmp_path / "model.gguf", {f"tokenizer.ggml.{key}": value for key, value in keys.items()})
    assert_each_equal(browser_ids(tab, model, TEXTS), tokenize(model, TEXTS), TEXTS)


@pytest.mark.parametrize(
    "name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2", "google-t5/t5-small"]
)
def test_real_tokenizers_give_the_same_ids(tab, name, tmp_path):
    shutil.copyfile(hub_model(name, weights=False) / "tokenizer.json", tmp_path / "tokenizer.json")
    assert_same_as_tokenizers(tab, tmp_path, TEXTS + [character * 131072 + "." for character in "Z \n炉"])


def byte_level(folder, step, normalizer=None):
    tokenizer = Tokenizer(models.BPE(*byte_level_model()))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([step, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Strip"])
def test_each_normalizer_rewrites_alike(tab, form, tmp_path):
    assert_same_as_tokenizers(tab, byte_level(tmp_path, pre_tokenizers.Whitespace(), getattr(normalizers, form)()))


def test_a_pattern_that_a_browser_cannot_match_is_named(tab, tmp_path):
    folder = with_weights(byte_level(tmp_path, pre_tokenizers.Split(Regex("(?>a|ab)c"), "isolated")), 2500)
    with pytest.raises(Refusal, match=r"bad_input: .*pattern \(\?>a\|ab\)c: .* not supported in a browser"):
        tab.open(folder)


def test_templates_change_case_as_python_does(tab, tmp_path):
    text = "straße ǆungla ǅ ᾳ ﬁn ქართული İz ΟΔΟΣ"
    checks = [(method, getattr(text, method)()) for method in ("upper", "lower", "title")]
    wrong = " or ".join(f"'{text}'.{method}() != '{expected}'" for method, expected in checks)
    template = f"{{{{ 'wrong!' if {wrong} else 'right?' }}}}{{% if false %}}{{{{ messages }}}}{{% endif %}}"
    tab.open(scripted_model(tmp_path / "model", {"?": ["Yes"], "!": ["No"]}, template))
    assert tab.say("") == "Yes"
