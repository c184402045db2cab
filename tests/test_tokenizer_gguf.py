"""`ingot tokenize` on GGUF vocabularies, against published ids, llama.cpp and the tokenizers they were made from."""

import json
import shutil
import subprocess
import unicodedata

import pytest
from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2
from support.program import refusal
from support.public_data import hub_model, truth
from support.tokenizing import (
    TEXTS,
    TRAINING,
    assert_each_equal,
    byte_level_model,
    load,
    tokenize,
    write_vocabulary_gguf,
)
from tokenizers import Tokenizer, models, normalizers

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
# One name for each way of splitting.
FAMILIES = ["llama-bpe", "dbrx", "qwen2", "qwen35", "stablelm2", "gpt-2", "olmo", "roberta-bpe", "smollm", "falcon"]
FAMILIES += ["deepseek-coder", "deepseek-v3", "tekken", "gpt-4o", "bailingmoe", "seed-coder", "bloom", "viking"]
VOCABULARY, MERGES = byte_level_model()


def published(name):
    return truth(f"tokenizers/ggml-vocab-{name}.gguf")


def byte_level_gguf(folder, **changes):
    size = len(VOCABULARY)
    keys = {
        "model": "gpt2",
        "tokens": [*sorted(VOCABULARY, key=VOCABULARY.get), "<s>", "<|im_end|>", "<think>", "<｜User｜>"],
        "token_type": [NORMAL] * size + [CONTROL, CONTROL, USER_DEFINED, USER_DEFINED],
        "merges": [" ".join(pair) for pair in MERGES],
        "bos_token_id": size,
        "eos_token_id": size + 1,
    }
    return write_vocabulary_gguf(folder / "vocabulary.gguf", **{**keys, **changes})


def llama_cpp_ids(path, text):
    if shutil.which("llama-tokenize") is None:
        pytest.skip("llama-tokenize is not installed")
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


@pytest.mark.parametrize("name", ["llama-spm", "gpt-2", "bert-bge", "deepseek-coder", "falcon", "starcoder"])
def test_published_vocabularies_give_their_published_ids(name):
    path = published(name)
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    expected = [[int(id) for id in line.split()] for line in path.with_suffix(".gguf.out").read_text().splitlines()]
    assert len(texts) == 46
    assert_each_equal(tokenize(path, texts), expected, texts)
    if name != "bert-bge":
        assert tokenize(path, expected, "--decode") == texts


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_splits_as_llama_cpp_does(family, tmp_path):
    # llama.cpp does not normalise, and its patterns know the case of ASCII letters only.
    text = unicodedata.normalize("NFC", "<think>".join(TEXTS) + "<|im_end|>")
    if family in ("tekken", "gpt-4o"):
        text = "".join(c for c in text if c.isascii() or unicodedata.category(c)[0] not in "LM")
    if family == "deepseek-coder":  # llama.cpp hides these spaces from the range of characters that holds them
        text = text.replace("\u2028", "").replace("\u3000", "")
    path = byte_level_gguf(tmp_path, pre=family, add_eos_token=family == "roberta-bpe", add_bos_token=True)
    assert tokenize(path, [text], "--add-special") == [llama_cpp_ids(path, text)]


def test_qwen_is_normalized_as_its_own_tokenizer_is(tmp_path):
    composed, decomposed = tokenize(byte_level_gguf(tmp_path, pre="qwen2"), ["tr\u00e8s", "tre\u0300s"])
    assert composed == decomposed
    path = byte_level_gguf(tmp_path, pre="qwen2", **{"normalizer.nfc": False})
    assert tokenize(path, ["tre\u0300s"]) == [llama_cpp_ids(path, "tre\u0300s")]


def test_plain_text_keeps_added_tokens_but_not_turn_markers(tmp_path):
    (ids,) = tokenize(byte_level_gguf(tmp_path, pre="deepseek-v3"), ["<s><|im_end|><think><｜User｜>"], "--plain")
    assert [id for id in ids if id >= len(VOCABULARY)] == [len(VOCABULARY) + 2]


def test_llama_2_agrees_with_llama_cpp_around_control_tokens():
    text = "</s>".join(TEXTS) + "<s> a"
    assert tokenize(published("llama-spm"), [text], "--add-special") == [llama_cpp_ids(published("llama-spm"), text)]


def test_phi_3_swallows_space_after_its_markers(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "▁", "a", "▁a", "<|user|>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [2, CONTROL, CONTROL, NORMAL, NORMAL, NORMAL, CONTROL] + [6] * 256
    path = write_vocabulary_gguf(tmp_path / "v.gguf", "phi3", model="llama", tokens=tokens, token_type=types)
    assert tokenize(path, ["<|user|>\na", "<s> a"]) == [[6, 5], [1, 3, 5]]


def test_gemma_4_merges_by_rank_with_byte_fallback(tmp_path):
    characters = sorted(set("".join(TRAINING).replace(" ", "▁")))
    merges = [("\n", "\n"), ("▁", "▁"), ("i", "n"), ("▁", "t"), ("l", "in"), ("▁t", "h"), ("\n\n", "\n"), (",", "▁")]
    tokens = ["<bos>", *(f"<0x{byte:02X}>" for byte in range(256)), *characters, *map("".join, merges)]
    oracle = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges, byte_fallback=True))
    oracle.normalizer = normalizers.Replace(" ", "▁")
    keys = {"model": "gemma4", "tokens": tokens, "merges": [" ".join(pair) for pair in merges], "bos_token_id": 0}
    ids = tokenize(write_vocabulary_gguf(tmp_path / "v.gguf", **keys), TEXTS, "--add-special")
    assert_each_equal(ids, [[0, *encoding.ids] for encoding in oracle.encode_batch(TEXTS)], TEXTS)


def test_t5_gives_the_ids_of_its_sentencepiece_model(tmp_path):
    source = (hub_model("google-t5/t5-small", weights=False) / "spiece.model").read_bytes()
    model = sentencepiece_model_pb2.ModelProto.FromString(source)
    path = write_vocabulary_gguf(
        tmp_path / "v.gguf",
        model="t5",
        tokens=[piece.piece for piece in model.pieces],
        scores=[piece.score for piece in model.pieces],
        token_type=[piece.type for piece in model.pieces],
        precompiled_charsmap=model.normalizer_spec.precompiled_charsmap,
        add_space_prefix=True,
        remove_extra_whitespaces=True,
    )
    expected = SentencePieceProcessor(model_proto=source).encode(TEXTS, add_eos=True)
    assert_each_equal(tokenize(path, TEXTS, "--add-special"), expected, TEXTS)


def test_bert_gives_the_ids_of_its_tokenizer_json():
    folder = hub_model("sentence-transformers/all-MiniLM-L6-v2", weights=False)
    expected = [encoding.ids for encoding in load(folder).encode_batch(TEXTS)]
    assert_each_equal(tokenize(published("bert-bge"), TEXTS, "--add-special"), expected, TEXTS)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"pre": "new-family"}, 'tokenizer.ggml.pre "new-family"'),
        ({}, "tokenizer.ggml.pre is missing"),
        ({"model": "rwkv"}, 'tokenizer.ggml.model "rwkv"'),
        ({"model": "no_vocab"}, "has no tokenizer"),
        ({"pre": "qwen2", "eos_token_id": 99999}, "tokenizer.ggml.eos_token_id: token id 99999"),
        ({"pre": "qwen2", "token_type": [NORMAL]}, "tokenizer.ggml.token_type has 1 entries"),
        ({"pre": "qwen2", "merges": [1, 2]}, "tokenizer.ggml.merges"),
    ],
)
def test_what_is_not_understood_is_named(changes, named, tmp_path):
    assert named in refusal("tokenize", byte_level_gguf(tmp_path, **changes), "--file", "/dev/null")
