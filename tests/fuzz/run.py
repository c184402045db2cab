"""Fuzzes each parser, starting from files that the tests' own generators make. Use it through `make fuzz`.

What it learns, and any input that fails, stays in build/fuzz/runs/NAME.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.families import case_model
from support.gguf_models import write_gguf
from support.keramos import write_model
from support.program import ROOT, ingot
from support.scripted_models import TEMPLATE
from support.seeded_models import SMALL, byte_tokenizer, seeded_model
from support.tokenizing import TRAINING, train_sentencepiece, write_vocabulary_gguf
from tokenizers import Tokenizer, implementations

FOLDER = ROOT / "build" / "fuzz"
TINY = SMALL | {"vocab_size": 8, "hidden_size": 48, "intermediate_size": 8, "num_hidden_layers": 1}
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
    return "model", *[write_gguf(tiny_model(), folder / "model.gguf")] * 2, []


def safetensors(folder):
    tiny_model().save_pretrained(folder)
    return "model", folder, folder / "model.safetensors", []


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
    from test_packed_formats import small_gemma

    small_gemma(folder)
    return "config", folder, folder / "manifest.json", []


def receipt(folder):
    source = write_gguf(tiny_model(), folder / "source.gguf")
    ingot("convert", source, folder / "model.gguf", "--type", "f16", "--threads", 1)
    return "receipt", folder / "model.gguf", folder / "model.gguf.receipt.json", []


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
    "gguf": gguf_file,
    **{make.__name__: make for make in (safetensors, config, document, keramos, rdrr, receipt)},
    **{make.__name__: make for make in (tokenizer_json, sentencepiece, tokenizer_gguf)},
    "jinja": texts("template", TEMPLATE, *(ROOT / "tests" / "data" / "jinja_cases.txt").read_text().splitlines()),
    "schema": texts("schema", json.dumps(SCHEMA), *map(json.dumps, SCHEMA["properties"].values())),
    "regex": texts("regex", r"^(?!.*bb)(?=.*c)[^b-d\s]{2,5}(é|\u00e9|\d+?)*\.$"),
    "gbnf": texts("gbnf", 'root ::= term ("+" term)* # sums\nterm ::= [0-9\\x41]{1,2} | "(" root ")" | [^a]? .'),
    "disk_cache": texts("block", *(bytes(size) for size in range(0, 256, 32))),
    "reply": texts("reply", *REPLIES),
}


def fuzz(name, seconds):
    run = FOLDER / "runs" / name
    shutil.rmtree(run / "model", ignore_errors=True)
    for part in ("model", "inputs"):
        (run / part).mkdir(parents=True, exist_ok=True)
    target, model, file, seeds = PARSERS[name](run / "model")
    for index, seed in enumerate(seeds or [file]):
        content = seed.read_bytes() if isinstance(seed, Path) else seed.encode() if isinstance(seed, str) else seed
        (run / "inputs" / f"seed{index}").write_bytes(content)
    settings = {"INGOT_FUZZ_TARGET": target, "INGOT_FUZZ_MODEL": str(model), "INGOT_FUZZ_FILE": str(file)}
    command = [FOLDER / "bin" / "fuzz", "inputs", f"-max_total_time={seconds}", "-timeout=120", "-rss_limit_mb=4096"]
    log = subprocess.run(command, cwd=run, env=os.environ | settings, stderr=subprocess.PIPE, errors="replace")
    summary = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log.stderr)
    print(f"{name}:", "{} inputs, {} edges".format(*summary[0]) if summary else log.stderr[-6000:], flush=True)
    return log.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(PARSERS)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    arguments = parser.parse_args()
    passed = [fuzz(name, arguments.seconds) for name in arguments.names or PARSERS]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
