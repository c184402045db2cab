"""`ingot tokenize` on tokenizer.json, against the `tokenizers` package."""

import json
import resource
import subprocess

import pytest
from support.program import PROGRAM, ingot, refusal
from support.public_data import hub_model
from support.tokenizing import TEXTS, TRAINING, assert_each_equal, byte_level_model, load, tokenize
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

REAL_MODELS = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-t5/t5-small",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
VOCABULARY, MERGES = byte_level_model()


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def assert_same_ids(folder, texts=TEXTS):
    expected = [encoding.ids for encoding in load(folder).encode_batch(texts)]
    assert_each_equal(tokenize(folder, texts, "--add-special"), expected, texts)
    return expected


def assert_same_ids_and_text(folder):
    spellings = [token.content for token in load(folder).get_added_tokens_decoder().values()][:8]
    texts = TEXTS + [form.format(s) for s in spellings for form in ("{0}", "a{0}b", "{0} a  {0}{0}\n b {0}")]
    ids = assert_same_ids(folder, texts)
    assert_each_equal(tokenize(folder, ids, "--decode"), load(folder).decode_batch(ids, False), texts)
    assert_each_equal(tokenize(folder, ids, "--decode", "--plain"), load(folder).decode_batch(ids, True), texts)


def byte_level(*steps, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE(VOCABULARY, MERGES, **options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence([*steps, BYTES])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def begin_with(tokenizer, bos):
    special_tokens = [(bos, tokenizer.token_to_id(bos))]
    template = processors.TemplateProcessing(f"{bos} $A", f"{bos} $A {bos}:1 $B:1", special_tokens)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def llama3():
    tokenizer = byte_level(pre.Split(Regex(LLAMA3), "isolated"), ignore_merges=True)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|eot_id|>"])
    return begin_with(tokenizer, "<|begin_of_text|>")


def qwen():
    tokenizer = byte_level(pre.Split(Regex(LLAMA3.replace("{1,3}", "")), "isolated"), normalizer=norm.NFC())
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "<|fim_prefix|>")])
    return tokenizer


def byte_fallback(normalizer, pre_tokenizer, *last_decoders, normalized=False):
    trained = Tokenizer(models.BPE())
    trained.normalizer = norm.Replace(" ", "▁")
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained.train_from_iterator(TRAINING, trainers.BpeTrainer(vocab_size=900, special_tokens=reserved))
    model = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    tokenizer = Tokenizer(models.BPE(model["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *last_decoders]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens([AddedToken(text, normalized=normalized) for text in reserved[:3]])
    return begin_with(tokenizer, "<s>")


def llama2(**options):
    normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    return byte_fallback(normalizer, None, decoders.Strip(" ", 1, 0), **options)


def mistral():
    return byte_fallback(None, pre.Metaspace(prepend_scheme="first", split=False), decoders.Strip(" ", 1, 0))


def gemma():
    tokenizer = byte_fallback(norm.Replace(" ", "▁"), pre.Split(" ", "merged_with_previous"))
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n\n", "\n\n\n", "▁▁", "<div>")])
    return tokenizer


def roberta():
    tokenizer = byte_level()
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=True)
    tokenizer.add_special_tokens(["<s>", "</s>", AddedToken("<mask>", lstrip=True), AddedToken("<end>", rstrip=True)])
    tokenizer.add_tokens([AddedToken("line", single_word=True)])
    sep, cls = ((text, tokenizer.token_to_id(text)) for text in ("</s>", "<s>"))
    tokenizer.post_processor = processors.RobertaProcessing(sep, cls)
    return tokenizer


@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_tokenizers_give_the_same_ids(name):
    assert_same_ids_and_text(hub_model(name, weights=False))


@pytest.mark.parametrize("style", [llama2, mistral, llama3, qwen, gemma, roberta])
def test_each_family_gives_the_same_ids_and_text(style, tmp_path):
    assert_same_ids_and_text(save(style(), tmp_path))


def test_control_tokens_may_be_normalized(tmp_path):
    assert_same_ids(save(llama2(normalized=True), tmp_path), ["<s>a </s> b</s>", " <s> <s>", "a<s>"])


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PATTERNS = [r"\s+$", r"^\w+|\W", r"[\p{L}&&[^\p{Han}]]+", r"(?=(\d{3})+(?!\d))", r" ?[^(\s|[.,!?…。])]+"]
STEPS = [pre.Split(Regex(r"[\s,e]"), behavior, invert) for behavior in BEHAVIORS for invert in (False, True)]
STEPS += [pre.Split(Regex(pattern), "isolated") for pattern in PATTERNS]
STEPS += [pre.Whitespace(), pre.WhitespaceSplit(), pre.Punctuation("contiguous"), pre.CharDelimiterSplit(".")]
STEPS += [pre.Digits(True), pre.Digits(False), pre.Metaspace(), pre.Metaspace(prepend_scheme="never")]
NORMALIZERS = [norm.NFD(), norm.NFKC(), norm.NFKD(), norm.Lowercase(), norm.StripAccents(), norm.Strip(left=False)]
NORMALIZERS += [norm.Strip(), norm.Replace(Regex(r" {2,}"), " "), norm.BertNormalizer(lowercase=False)]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: type(step).__name__)
def test_each_pre_tokenizer_splits_alike(step, tmp_path):
    assert_same_ids(save(byte_level(step), tmp_path))


@pytest.mark.parametrize("step", NORMALIZERS, ids=lambda step: type(step).__name__)
def test_each_normalizer_rewrites_alike(step, tmp_path):
    assert_same_ids(save(byte_level(normalizer=step), tmp_path))


@pytest.mark.parametrize("style", [llama2, llama3, gemma])
def test_decoding_gives_back_the_text(style, tmp_path):
    texts = [text for text in TEXTS if "▁" not in text]
    folder = save(style(), tmp_path)
    assert tokenize(folder, tokenize(folder, texts), "--decode") == texts


def test_plain_text_makes_no_control_token(tmp_path):
    tokenizer = llama3()
    texts = ["A<|eot_id|>B", "<|begin_of_text|><|eot_id|>"]
    folder = save(tokenizer, tmp_path)
    tokenizer.encode_special_tokens = True
    assert tokenize(folder, texts, "--plain") == [tokenizer.encode(t, add_special_tokens=False).ids for t in texts]


def test_look_alike_characters_make_no_control_token():
    folder = hub_model("google-t5/t5-small", weights=False)
    end = load(folder).token_to_id("</s>")
    assert end in load(folder).encode("a＜/s＞", add_special_tokens=False).ids
    assert all(end not in ids for ids in tokenize(folder, ["a＜/s＞", "a</s>"], "--plain"))


@pytest.mark.parametrize("source", [llama2, llama3, *REAL_MODELS[:1], *REAL_MODELS[2:4]])
def test_long_runs_take_little_time_and_stack(source, tmp_path):
    folder = save(source(), tmp_path) if callable(source) else hub_model(source, weights=False)
    texts = [character * 131072 + "." for character in "Z \n炉"]
    result = subprocess.run(
        [PROGRAM, "tokenize", folder, "--batch", "--file", "/dev/stdin"],
        input=json.dumps(texts).encode(),
        capture_output=True,
        check=True,
        preexec_fn=limit_stack_and_time,
    )
    expected = [encoding.ids for encoding in load(folder).encode_batch_fast(texts, add_special_tokens=False)]
    assert_each_equal(json.loads(result.stdout), expected, texts)


def limit_stack_and_time():
    resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))
    resource.setrlimit(resource.RLIMIT_CPU, (3, 3))  # a quadratic step would need 10^10 operations


def test_one_file_prints_one_array_with_nothing_added(tmp_path):
    tokenizer = llama3()
    text = "\ufeffHello<|eot_id|>\r\n"
    (tmp_path / "text").write_bytes(text.encode())
    printed = ingot("tokenize", save(tokenizer, tmp_path), "--file", tmp_path / "text")
    assert json.loads(printed) == tokenizer.encode(text, add_special_tokens=False).ids


def test_invalid_utf8_is_refused_with_its_offset(tmp_path):
    (tmp_path / "text").write_bytes(b"caf\xe9 au lait")
    assert "invalid UTF-8 at offset 3" in refusal("tokenize", save(llama3(), tmp_path), "--file", tmp_path / "text")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda file: file.update(normalizer={"type": "Nmt"}), 'normalizer.type "Nmt"'),
        (lambda file: file["pre_tokenizer"]["pretokenizers"][0].update(type="UnicodeScripts"), "UnicodeScripts"),
        (lambda file: file["pre_tokenizer"]["pretokenizers"][0].update(pattern={"Regex": "("}), "[0].pattern"),
        (lambda file: file.update(decoder={"type": "CTC"}), "CTC"),
        (lambda file: file.update(post_processor={"type": "Other"}), 'post_processor.type "Other"'),
        (lambda file: file["model"].update(type="WordLevel"), "WordLevel"),
        (lambda file: file["model"].update(dropout=0.1), "model.dropout"),
        (lambda file: file["model"].update(end_of_word_suffix="</w>"), "model.end_of_word_suffix"),
        (lambda file: file["model"]["merges"].append(["no such", "token"]), "no such"),
        (lambda file: file["model"]["vocab"].update(far=2**40), str(2**40)),
        (lambda file: file["model"].update(vocab=[]), "model.vocab"),
        (lambda file: file.pop("model"), "model is missing"),
    ],
)
def test_what_is_not_understood_is_named(change, named, tmp_path):
    file = json.loads(llama3().to_str())
    change(file)
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    message = refusal("tokenize", tmp_path, "--file", "/dev/null")
    assert named in message and "tokenizer.json" in message


def test_a_normalizer_that_multiplies_the_text_is_stopped(tmp_path):
    folder = save(byte_level(normalizer=norm.Sequence([norm.Replace("a", "aa")] * 40)), tmp_path)
    assert "more than 32 times as long" in refusal("tokenize", folder, "--file", "/dev/stdin", stdin=b"a")


def test_a_truncated_or_absent_file_is_named(tmp_path):
    assert "has no tokenizer" in refusal("tokenize", tmp_path, "--file", "/dev/null")
    (tmp_path / "tokenizer.json").write_text(llama3().to_str()[:5000])
    assert "tokenizer.json: not valid JSON" in refusal("tokenize", tmp_path, "--file", "/dev/null")
