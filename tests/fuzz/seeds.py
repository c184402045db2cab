"""What each fuzz target starts from: files that the tests' own generators make."""

import hashlib
import json
import re

import gguf
from support.families import case_model
from support.gguf_models import write_gguf
from support.keramos import write_model
from support.program import ROOT, ingot
from support.scripted_models import TEMPLATE
from support.seeded_models import SMALL, byte_tokenizer, seeded_model
from support.tokenizing import TRAINING, train_sentencepiece, write_vocabulary_gguf
from tokenizers import Tokenizer, implementations

TINY = SMALL | {"vocab_size": 8, "hidden_size": 32, "intermediate_size": 8, "num_hidden_layers": 1}
TINY |= {"num_attention_heads": 2, "num_key_value_heads": 1}
SCHEMA = {
    "$defs": {"Node": {"properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}},
    "properties": {
        "a": {"type": "string", "pattern": "^a(b|c)+$", "minLength": 2, "maxLength": 9, "format": "email"},
        "b": {"type": "number", "minimum": -1.5, "exclusiveMaximum": 30, "multipleOf": 0.25},
        "c": {"items": {"enum": [1, "x"]}, "uniqueItems": True, "minItems": 1, "maxItems": 2},
        "d": {"oneOf": [{"const": 1}, {"not": {"type": "integer"}}], "if": {"minimum": 2}, "then": False},
        "e": {"allOf": [{"$ref": "#/$defs/Node"}], "prefixItems": [True], "propertyNames": {"maxLength": 4}},
    },
    "patternProperties": {"^x": {"type": "boolean"}},
    "dependentRequired": {"a": ["b"]},
    "required": ["a", "b"],
}
REPLIES = [
    '<tool_call> tool_calls </think>\n<think>a</think> b <tool_call>{"name": "f", "arguments": {}}</tool_call> stop',
    "<tool_call> <function= <parameter=\n<tool_call>\n<function=f>\n<parameter=b>\n1\n</parameter>\n</function>\n"
    "</tool_call>",
    "<|channel|>analysis<|message|> <|channel|>commentary <|call|>\n<|channel|>analysis<|message|>a<|end|>"
    '<|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a": "é"}',
    '<|tool_call>call: <channel|>\n<|channel>thought a<channel|><|tool_call>call:f{a:<|"|>x<|"|>,b:1}<tool_call|>',
    '[TOOL_CALLS] [THINK]\n[THINK]a[/THINK][TOOL_CALLS][{"name": "f", "arguments": {"b": 1}}]',
    "<tool_call> <arg_key>\n<tool_call>f<arg_key>a</arg_key><arg_value>x</arg_value></tool_call>",
]


def tiny_model():
    model = seeded_model("llama")
    return type(model)(type(model.config)(**TINY))


# Each makes a model in a folder, and gives its target, the model, the file that inputs replace, and more seeds.
def gguf_file(folder):
    path = write_gguf(tiny_model(), folder / "model.gguf")
    return "gguf", path, path, [path.read_bytes()[: gguf.GGUFReader(path).data_offset]]


def safetensors(folder):
    def header(config, **tensors):
        entries = {name.replace("__", "."): {"dtype": kind, "shape": shape} for name, (kind, *shape) in tensors.items()}
        return json.dumps({"config": config, **entries})

    def mlx(mode, bits, group, codes, scales, **more):
        settings = {"mode": mode, "bits": bits, "group_size": group, "trellis": {"L": 12, "code": "1mad", "axis": 0}}
        return header({"quantization": settings}, a__weight=("U32", *codes), a__scales=scales, **more)

    model = tiny_model()
    fp8 = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 4]}}
    seeds = [
        header(model.config.to_diff_dict(), **{name: ("F32", *v.shape) for name, v in model.state_dict().items()}),
        header(fp8, a=("F8_E4M3", 4, 8), a_scale_inv=("F32", 2, 2)),
        header({}, a_blocks=("U8", 2, 2, 16), a_scales=("U8", 2, 2)),
        mlx("affine", 4, 32, (2, 8), ("F16", 2, 2), a__biases=("F16", 2, 2)),
        mlx("mxfp4", 4, 32, (2, 8), ("U8", 2, 2)),
        mlx("nvfp4", 4, 16, (2, 8), ("U8", 2, 4)),
        mlx("mxfp8", 8, 32, (2, 8), ("U8", 2, 1)),
        mlx("trellis", 2, 256, (2, 2, 16), ("F16", 2)),
        '{"__metadata__": {"format": "pt"}, "a": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}}',
    ]
    return "safetensors", folder, folder / "model.safetensors", seeds


def config(folder):
    case_model("qwen35").save_pretrained(folder)
    return "config", folder, folder / "config.json", []


def document(folder):
    tiny_model().save_pretrained(folder)
    manual = (ROOT / "docs" / "model-documents.md").read_text().split("```python\n")[1].split("```")[0]
    return "architecture", folder, folder / "own.model", [manual, *(ROOT / "models").glob("*.model")]


def keramos(folder):
    from test_keramos import example

    text, tensors, *_ = example("every_other_op")
    model = write_model(folder / "model.gguf", text, tensors, embedded=False)
    return "architecture", model, folder / "own.json", [json.dumps(text)]


def rdrr(folder):
    def tensor(kind, shape, size, **more):
        return {"dtype": kind, "shape": shape, "shard": 0, "offset": 0, "size": size, **more}

    data = bytes(index % 59 for index in range(1024))
    (folder / "shard_0.bin").write_bytes(data)
    spans = [{"shardIndex": 0, "offset": offset, "size": 6} for offset in (0, 64)]
    tensors = {
        "spans": tensor("F16", [2, 3], 12, spans=spans),
        "rows": tensor("Q4_K_M", [2, 64], 288),
        "flat": tensor("Q4_K", [3, 100], 288),
        "columns": tensor("Q4_K", [256, 2], 288, layout="col"),
        "codes": tensor("W4A16", [2, 32], 32, storage={"companions": [{"role": "scales", "tensorId": "scales"}]}),
        "scales": tensor("F16", [2, 1], 4),
    }
    manifest = {
        "version": 1,
        "hashAlgorithm": "sha256",
        "shards": [{"index": 0, "filename": "shard_0.bin", "size": 1024, "hash": hashlib.sha256(data).hexdigest()}],
        "tokenizer": {"file": "tokenizer.json"},
        "inference": {"chatTemplate": {"type": "gemma", "enabled": True, "thinking": False}},
        "tensors": tensors,
    }
    others = [{"hashAlgorithm": "blake3"}, {"weightsRef": {"artifactRoot": "."}}, {"tensors": None, "tensorsFile": "a"}]
    return "model", folder, folder / "manifest.json", [json.dumps(manifest | other) for other in [{}, *others]]


def receipt(folder):
    source, model = write_gguf(tiny_model(), folder / "source.gguf"), folder / "model.gguf"
    ingot("convert", source, model, "--type", "f16", "--threads", 1)
    path = folder / "model.gguf.receipt.json"
    whole = {key: json.loads(path.read_text())["file"][key] for key in ("size", "sha256")}
    origin = {"bundle_sha256": hashlib.sha256(b"a:b\n").hexdigest()}
    origin["files"] = [{"path": "a", **whole, "hf_lfs_sha256": "b"}]
    return "receipt", model, path, [path, json.dumps({"schema_version": 3, "source": origin, "output": whole})]


def tokenizer_json(folder):
    seeds = [byte_tokenizer().to_str()]
    for kind in ("BertWordPiece", "SentencePieceBPE", "SentencePieceUnigram"):
        tokenizer: Tokenizer = getattr(implementations, f"{kind}Tokenizer")()
        tokenizer.train_from_iterator(TRAINING[:1], vocab_size=60, show_progress=False)
        seeds.append(tokenizer.to_str())
    return "tokenizer", folder, folder / "tokenizer.json", seeds


def sentencepiece(folder):
    seeds = []
    for kind in ("bpe", "unigram"):
        train_sentencepiece(folder, model_type=kind, vocab_size=300, normalization_rule_name="identity")
        seeds.append((folder / "tokenizer.model").read_bytes())
    return "tokenizer", folder, folder / "tokenizer.model", seeds


def tokenizer_gguf(folder):
    keys = {"tokens": ["<unk>", "<s>", "</s>", "▁", "t", "▁t", "Ġ", "Ġt"], "token_type": [2, 3, 3, 1, 1, 1, 1, 1]}
    keys |= {"scores": [0.0] * 8, "merges": ["Ġ t"], "pre": "gpt-2", "bos_token_id": 1}
    path = folder / "model.gguf"
    seeds = [write_vocabulary_gguf(path, model=kind, **keys).read_bytes() for kind in ("llama", "gpt2", "bert", "t5")]
    return "tokenizer", path, path, seeds


def texts(target, *seeds):
    return lambda folder: (target, folder, folder / "unused", seeds)


PARSERS = {
    "gguf": {"gguf": gguf_file},
    "safetensors": {"safetensors": safetensors},
    "rdrr": {"rdrr": rdrr},
    "documents": {"document": document, "config": config},
    "keramos": {"keramos": keramos},
    "jinja": {
        "jinja": texts("template", TEMPLATE, *(ROOT / "tests" / "data" / "jinja_cases.txt").read_text().splitlines())
    },
    "tokenizer": {make.__name__: make for make in (tokenizer_json, sentencepiece, tokenizer_gguf)},
    "grammar": {
        "schema": texts("schema", json.dumps(SCHEMA), *map(json.dumps, SCHEMA["properties"].values())),
        "regex": texts("regex", r"^(?!.*bb)(?=.*c)[^b-d\s]{2,5}(é|\u00e9|\d+?)*\.$"),
        "gbnf": texts("gbnf", 'root ::= term ("+" term)* # sums\nterm ::= [0-9\\x41]{1,2} | "(" root ")" | [^a]? .'),
    },
    "tool_calls": {"reply": texts("reply", *REPLIES)},
    "receipts": {"receipt": receipt},
    "disk_cache": {"disk_cache": texts("block", *(bytes(size) for size in range(0, 256, 32)))},
}

# The sources whose short strings are a target's keywords.
KEYWORDS = {
    "safetensors": ["src/checkpoint/safetensors.cpp", "src/checkpoint/packed_tensors.cpp"],
    "rdrr": ["src/checkpoint/rdrr.cpp", "src/quant/storage_type.cpp"],
    "document": ["src/model/functions/*.cpp", "src/model/language/*.cpp"],
    "config": ["models/common.model", "models/rotary.model", "models/qwen35.model", "src/model/functions/config.cpp"],
    "keramos": ["src/model/keramos/*.cpp"],
    "jinja": ["src/text/jinja/*.cpp"],
    "tokenizer_json": ["src/text/tokenizer/from_json.cpp"],
    "tokenizer_gguf": ["src/text/tokenizer/from_gguf.cpp", "src/text/tokenizer/gguf_families.cpp"],
    "schema": ["src/text/grammar/schema/*.cpp"],
    "reply": ["src/text/chat/formats.cpp"],
    "receipt": ["src/convert/receipt.cpp"],
}


def words_of(name):
    text = "".join(path.read_text() for pattern in KEYWORDS.get(name, []) for path in ROOT.glob(pattern))
    return sorted({"0", *filter(str.isascii, re.findall(r'"([^"\\\s]{1,40})"', text))})
