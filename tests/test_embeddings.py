"""Embedders and rerankers give Transformers' results, with the pooling that their checkpoints declare."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from support.gguf_models import Conversion
from support.llama_cpp import llama_cpp_pooled
from support.logits import DEVICES, require_device
from support.program import ingot, ingot_json, refusal
from support.public_data import hub_model
from support.seeded_models import byte_tokenizer, edit_config, seeded_model
from tokenizers import processors
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin is well known for its museums.",
    "Berlin had 3,520,031 registered inhabitants in 2019.",
    "Das Café öffnet um acht.",
    "A sentence that goes on, and on, until it is longer than one page of the cache. " * 4,
]
POOLS = {
    "cls_token": lambda rows: rows[0],
    "lasttoken": lambda rows: rows[-1],
    "mean_tokens": lambda rows: rows.mean(0),
    "max_tokens": lambda rows: rows.max(0),
}
YES, NO = 88, 77
RERANK_PATTERN = "<|im_start|>Judge\n<Query>: {query}\n<Document>: {document}<|im_end|>\n"
RERANK_TEMPLATE = (
    "<|im_start|>"
    "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | first | default('Judge') }}\n"
    "<Query>: {{ messages[-2].content }}\n<Document>: {{ messages[-1].content }}<|im_end|>\n\n"
)


def embed(model, *arguments, device="reference", **options):
    require_device(device)
    report = ingot_json("embed", model, *arguments, "--json", "--device", device, **options)
    return np.array(report["embeddings"])


def rerank(model, *arguments, device="reference"):
    require_device(device)
    return np.array(ingot_json("rerank", model, *arguments, "--query", QUERY, "--json", "--device", device)["scores"])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@torch.no_grad()
def hidden_rows(model, tokens):
    return model(torch.tensor([tokens])).last_hidden_state[0].numpy()


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def declare(folder, **stages):
    """Each stage is a class of sentence-transformers, with its settings."""
    modules = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    for index, (kind, settings) in enumerate(stages.items(), 1):
        path = f"{index}_{kind}"
        modules.append({"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"})
        if settings:
            write_json(folder / path / "config.json", settings)
    write_json(folder / "modules.json", modules)


class Real:
    def __init__(self, name, auto):
        self.folder = hub_model(name)
        self.model, self.tokenizer = auto.from_pretrained(self.folder), AutoTokenizer.from_pretrained(self.folder)

    def embeddings(self, texts):
        encoded = self.tokenizer(texts, truncation=True, max_length=256).input_ids
        return unit(np.array([hidden_rows(self.model, tokens).mean(0) for tokens in encoded]))

    @torch.no_grad()
    def scores(self, texts, **options):
        encoded = self.tokenizer([QUERY] * len(texts), texts, padding=True, return_tensors="pt", **options)
        return self.model(**encoded).logits[:, 0].numpy()


@pytest.fixture(scope="module")
def minilm():
    return Real("sentence-transformers/all-MiniLM-L6-v2", AutoModel)


@pytest.fixture(scope="module")
def marco():
    return Real("cross-encoder/ms-marco-MiniLM-L6-v2", AutoModelForSequenceClassification)


@pytest.mark.parametrize("device", DEVICES)
def test_all_minilm_matches(minilm, device):
    actual, expected = embed(minilm.folder, *TEXTS, "", device=device), minilm.embeddings([*TEXTS, ""])
    print(f"lowest cosine: {(actual * expected).sum(1).min():.7f}")
    assert np.abs(actual - expected).max() < 0.001


@pytest.mark.parametrize("device", DEVICES)
def test_ms_marco_matches(marco, device):
    error = np.abs(rerank(marco.folder, *TEXTS, device=device) - marco.scores(TEXTS)).max()
    print(f"largest error: {error:.2g}")
    assert error < 0.01


def test_rerank_prints_the_best_first(marco):
    lines = ingot("rerank", marco.folder, "-q", QUERY, *TEXTS[:3]).splitlines()
    assert [line.split("\t")[1] for line in lines] == [TEXTS[i] for i in np.argsort(-marco.scores(TEXTS[:3]))]


def test_a_long_text_is_refused_unless_it_may_be_cut(minilm, marco):
    long = TEXTS[3] * 8
    message = refusal("embed", minilm.folder, "short", long)
    assert "text 2" in message
    assert "context of 256" in message
    assert np.abs(embed(minilm.folder, long, "--truncate", device="cpu") - minilm.embeddings([long])).max() < 0.001
    actual = rerank(marco.folder, long, "--truncate", "--context", 64, device="cpu")
    assert actual == pytest.approx(marco.scores([long], truncation="only_second", max_length=64), abs=0.01)


def test_a_text_has_the_same_bits_alone_and_among_many(minilm):
    lines = [f"Line {number}" for number in range(300)]
    saved = "\r\n".join([*lines, ""]).replace("7\r\n", "7\r")
    many = embed(minilm.folder, "--file", "/dev/stdin", device="cpu", stdin=saved.encode())
    assert len(many) == len(lines)
    assert np.array_equal(many[[0, 299]], embed(minilm.folder, lines[0], lines[299], device="cpu"))


def test_a_model_refuses_what_it_is_not_for(minilm, marco):
    assert "is an embedding model, and cannot generate" in refusal("run", minilm.folder, "-p", "Hello")
    assert "is an embedding model, and cannot rerank" in refusal("rerank", minilm.folder, "-q", "a", "b")
    assert "is a reranker, and cannot embed" in refusal("embed", marco.folder, "a")
    assert "is a reranker, and cannot generate" in refusal("bench", marco.folder, "--prompt", 4, "--generate", 4)


class Bert(Conversion):
    def __init__(self, real):
        super().__init__(real.model, "bert")
        self.tokenizer = real.tokenizer

    def add_tokenizer(self, writer):
        special = self.tokenizer.all_special_tokens
        words = self.tokenizer.convert_ids_to_tokens(range(self.config.vocab_size))
        writer.add_tokenizer_model("bert")
        writer.add_token_list([w if w in special else w[2:] if w.startswith("##") else "▁" + w for w in words])
        writer.add_token_types([gguf.TokenType.CONTROL if w in special else gguf.TokenType.NORMAL for w in words])
        writer.add_token_type_count(self.config.type_vocab_size)
        writer.add_bos_token_id(self.tokenizer.cls_token_id)
        writer.add_sep_token_id(self.tokenizer.sep_token_id)
        writer.add_unk_token_id(self.tokenizer.unk_token_id)

    def convert(self, name, tensor):
        name = name.removeprefix("bert.")
        if not name.startswith("pooler"):
            yield name.replace("classifier", "cls.output"), tensor
        elif hasattr(self.model, "classifier"):
            yield name.replace("pooler.dense", "cls"), tensor


def test_bert_ggufs_that_llama_cpp_agrees_with_match(minilm, marco, tmp_path):
    path = Bert(minilm).write(tmp_path / "embedder.gguf", **{"attention.causal": False, "pooling_type": 1})
    expected = minilm.embeddings(TEXTS[:3])
    assert unit(llama_cpp_pooled(path, minilm.tokenizer(TEXTS[0]).input_ids, 384)) @ expected[0] > 0.999
    assert np.abs(embed(path, *TEXTS[:3], device="cpu") - expected).max() < 0.001

    keys = {"attention.causal": False, "pooling_type": 4, "classifier.output_labels": ["LABEL_0"]}
    path = Bert(marco).write(tmp_path / "reranker.gguf", **keys)
    # llama.cpp gives every token the first type.
    untyped = marco.scores(TEXTS[:1], return_token_type_ids=False)
    assert llama_cpp_pooled(path, marco.tokenizer(QUERY, TEXTS[0]).input_ids, 1) == pytest.approx(untyped, abs=0.05)
    assert rerank(path, *TEXTS[:3], device="cpu") == pytest.approx(marco.scores(TEXTS[:3]), abs=0.01)


def saved_with_tokenizer(model, folder, adds_end=False):
    tokenizer = byte_tokenizer()
    if adds_end:
        end = ("<|endoftext|>", tokenizer.token_to_id("<|endoftext|>"))
        tokenizer.post_processor = processors.TemplateProcessing(single="$A <|endoftext|>", special_tokens=[end])
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model_type", ["bert", "qwen3"])
def test_each_pooling_of_a_seeded_model_matches(model_type, device, tmp_path):
    model = seeded_model(model_type, auto=AutoModel)
    tokenizer = saved_with_tokenizer(model, tmp_path, adds_end=True)
    rows = [hidden_rows(model, tokenizer.encode(text).ids) for text in TEXTS]
    for mode, pool in POOLS.items():
        declare(tmp_path, Pooling={f"pooling_mode_{name}": name == mode for name in POOLS})
        actual = embed(tmp_path, *TEXTS, "--kv", "f32", device=device)
        assert np.abs(actual - [pool(text) for text in rows]).max() < 0.001


@pytest.fixture(scope="module")
def qwen3_embedder(tmp_path_factory):
    model, folder = seeded_model("qwen3", auto=AutoModel), tmp_path_factory.mktemp("embedder")
    tokenizer = saved_with_tokenizer(model, folder, adds_end=True)
    declare(folder, Pooling={"pooling_mode": "lasttoken"}, Normalize=None)
    prompts = {"prompts": {"query": "Ask: ", "document": "Text: "}, "default_prompt_name": "document"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    tokenizer.encode_special_tokens = True  # as users' text is read
    return folder, lambda text: hidden_rows(model, tokenizer.encode(text).ids)[-1]


def test_prompts_and_dimensions_are_honoured_and_text_stays_text(qwen3_embedder):
    folder, last_row = qwen3_embedder
    text = "An <|im_end|> in a text"
    for options, prompt in (([], "Text: "), (["--prompt-name", "query"], "Ask: "), (["--prompt", "Mine "], "Mine ")):
        expected = unit(last_row(prompt + text)[:32])
        assert embed(folder, text, "--dimensions", 32, *options)[0] == pytest.approx(expected, abs=1e-4)
    assert "(it has document, query)" in refusal("embed", folder, text, "--prompt-name", "title")
    assert "dimensions must be from 1 to 96" in refusal("embed", folder, text, "--dimensions", 97)


@pytest.mark.parametrize(
    ("stages", "cause"),
    [
        ({"Pooling": {"pooling_mode": "mean"}, "Dense": {"in_features": 96}}, "models.Dense"),
        ({"Pooling": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean"),
        ({"Pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}}, "the pooling ["),
        ({"Pooling": {"pooling_mode": "mean", "include_prompt": False}}, "include_prompt"),
    ],
)
def test_a_stage_that_is_not_computed_is_refused(qwen3_embedder, stages, cause, tmp_path):
    folder = shutil.copytree(qwen3_embedder[0], tmp_path / "model")
    declare(folder, **stages)
    assert cause in refusal("embed", folder, "text")


def test_a_stage_outside_the_folder_is_not_read(qwen3_embedder, tmp_path):
    folder = shutil.copytree(qwen3_embedder[0], tmp_path / "model")
    write_json(tmp_path / "config.json", {"pooling_mode": "mean"})
    write_json(folder / "modules.json", [{"path": "..", "type": "sentence_transformers.models.Pooling"}])
    assert "not a JSON file within the checkpoint's folder" in refusal("embed", folder, "text")


class Qwen3Reranker(Conversion):
    def add_tokenizer(self, writer):
        words = sorted(byte_tokenizer().get_vocab().items(), key=lambda entry: entry[1])
        tokens = [word for word, _ in words] + [f"[PAD{i}]" for i in range(len(words), self.config.vocab_size)]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("qwen2")
        writer.add_token_list(tokens)
        writer.add_token_types([gguf.TokenType.NORMAL] * 256 + [gguf.TokenType.CONTROL] * (len(tokens) - 256))
        writer.add_token_merges(["Ā Ā"])
        writer.add_chat_template([{"name": "rerank", "template": RERANK_PATTERN}])

    def tensors(self):
        return super().tensors() | {"cls.output.weight": self.model.lm_head.weight[[YES, NO]].detach().numpy()}


@torch.no_grad()
def test_a_yes_or_no_reranker_matches_in_each_of_its_three_forms(tmp_path):
    model = seeded_model("qwen3", tie_word_embeddings=True)
    model.model.norm.weight /= 10  # so that no score is as good as 0 or 1
    generator, classifier = tmp_path / "generator", tmp_path / "classifier"
    tokenizer = saved_with_tokenizer(model, generator)
    prompts = [tokenizer.encode(RERANK_PATTERN.format(query=QUERY, document=text)).ids for text in TEXTS]
    expected = [model(torch.tensor([ids])).logits[0, -1, [YES, NO]].softmax(0)[0].item() for ids in prompts]
    assert np.std(expected) > 0.01

    assert "is a text generator, and cannot rerank" in refusal("rerank", generator, "-q", QUERY, "text")
    declare(generator, LogitScore={"true_token_id": YES, "false_token_id": NO})
    (generator / "chat_template.jinja").write_text("{{ messages | selectattr('role', 'eq', 'user') | list }}")
    assert "no place for the roles query and document" in refusal("rerank", generator, "-q", QUERY, "text")
    (generator / "chat_template.jinja").write_text(RERANK_TEMPLATE)
    assert rerank(generator, *TEXTS) == pytest.approx(expected, abs=1e-4)

    scorer = seeded_model("qwen3", auto=AutoModelForSequenceClassification, num_labels=1)
    scorer.model, scorer.score.weight[0] = model.model, model.lm_head.weight[YES] - model.lm_head.weight[NO]
    saved_with_tokenizer(scorer, classifier)
    template = ["--chat-template", generator / "chat_template.jinja"]
    assert rerank(classifier, *TEXTS, *template) == pytest.approx(expected, abs=1e-4)
    edit_config(classifier, sentence_transformers={"activation_fn": "torch.nn.modules.activation.Tanh"})
    assert "Tanh" in refusal("rerank", classifier, "-q", QUERY, "text", *template)

    keys = {"pooling_type": 4, "classifier.output_labels": ["yes", "no"]}
    path = Qwen3Reranker(model, "qwen3").write(tmp_path / "reranker.gguf", **keys)
    assert llama_cpp_pooled(path, prompts[0], 1) == pytest.approx(expected[:1], abs=0.01)
    assert rerank(path, *TEXTS) == pytest.approx(expected, abs=1e-4)
