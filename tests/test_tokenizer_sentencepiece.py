"""`ingot tokenize` on SentencePiece models, against the `sentencepiece` package."""

import json
import shutil

import pytest
from sentencepiece import SentencePieceProcessor
from support.program import refusal
from support.public_data import hub_model
from support.tokenizing import TEXTS, assert_each_equal, load, tokenize, train_sentencepiece

LLAMA2 = {
    "model_type": "bpe",
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
}
STYLES = {
    "llama2": LLAMA2,
    "gemma": {**LLAMA2, "add_dummy_prefix": False, "user_defined_symbols": ["\n", "\n\n", "▁▁", "▁▁▁", "</div>"]},
    "bpe across words": {"model_type": "bpe", "split_by_whitespace": False, "user_defined_symbols": ["ＡＢ", "line"]},
    "unigram": {"model_type": "unigram"},
    "unigram with bytes": {"model_type": "unigram", "byte_fallback": True},
}


@pytest.mark.parametrize("style", STYLES)
def test_trained_models_give_the_same_ids_and_text(style, tmp_path):
    oracle = train_sentencepiece(tmp_path, **STYLES[style])
    ids = oracle.encode(TEXTS)
    assert_each_equal(tokenize(tmp_path, TEXTS), ids, TEXTS)
    # SentencePiece draws an unknown token as " ⁇ ", and drops every leading space where it collapses them.
    known = [row for row in ids if row and oracle.unk_id() not in row and oracle.id_to_piece(row[0]) != "▁"]
    assert_each_equal(tokenize(tmp_path, known, "--decode"), oracle.decode(known), known)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("google-t5/t5-small", "spiece.model"),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "sentencepiece.bpe.model"),
    ],
)
def test_real_models_give_the_same_ids(name, file, tmp_path):
    path = shutil.copy(hub_model(name, weights=False) / file, tmp_path / "tokenizer.model")
    texts = [*TEXTS, " ".join(TEXTS * 5)]
    assert_each_equal(tokenize(tmp_path, texts), SentencePieceProcessor(model_file=str(path)).encode(texts), texts)


def test_t5_gains_its_sentinels_and_its_end_token(tmp_path):
    folder = hub_model("google-t5/t5-small", weights=False)
    shutil.copy(folder / "spiece.model", tmp_path)
    text = "The <extra_id_0> walks in <extra_id_99> park"
    expected = load(folder).encode(text).ids
    assert tokenize(tmp_path, [text], "--add-special") == [expected]


@pytest.mark.parametrize("legacy", [True, False])
def test_the_config_adds_tokens_and_says_where_spaces_go(legacy, tmp_path):
    oracle = train_sentencepiece(tmp_path, **LLAMA2)
    end = oracle.vocab_size()
    added = {end: {"content": "<|end|>", "special": True, "rstrip": True}}
    config = {"legacy": legacy, "add_eos_token": True, "eos_token": "<|end|>", "added_tokens_decoder": added}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    first = oracle.encode("line")
    oracle.override_normalizer_spec(add_dummy_prefix=legacy)
    expected = [oracle.bos_id(), *first, end, *oracle.encode("line"), end]
    assert tokenize(tmp_path, ["line<|end|>\n line"], "--add-special") == [expected]


@pytest.mark.parametrize(
    ("options", "named"),
    [({"model_type": "char"}, "model_type 4"), ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix")],
)
def test_what_is_not_understood_is_named(options, named, tmp_path):
    train_sentencepiece(tmp_path, **options)
    assert named in refusal("tokenize", tmp_path, "--file", "/dev/null")


def test_a_class_that_renumbers_tokens_is_refused(tmp_path):
    train_sentencepiece(tmp_path, **LLAMA2)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "XLMRobertaTokenizer"}')
    assert "XLMRobertaTokenizer" in refusal("tokenize", tmp_path, "--file", "/dev/null")


def test_a_truncated_model_is_refused(tmp_path):
    whole = train_sentencepiece(tmp_path, **LLAMA2).serialized_model_proto()
    for size in [0, *range(100, 120), len(whole) - 1]:
        (tmp_path / "tokenizer.model").write_bytes(whole[:size])
        assert "tokenizer.model: truncated" in refusal("tokenize", tmp_path, "--file", "/dev/null")
