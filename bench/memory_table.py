#!/usr/bin/env python3
"""Print the figures of docs/reuse.md, docs/memory.md and docs/adapters.md.

    memory_table.py FOLDER turns|drafts|replays|caches|adapters|fit [--text FILE]

FOLDER keeps the models that it writes. `replays` follows `drafts`, and `caches` needs a --text of 4,000 tokens or more.
Run it with the oracle environment's Python.
"""

import argparse
import functools
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import shape_model

ROOT = Path(__file__).resolve().parents[1]
SMALL, LARGER = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
CHAT = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
SHAPES = {"qwen3-0.6b": 28, "llama-3.2-1b": 16, "qwen3.5-0.8b": 24, "qwen3-30b-a3b": 8}  # and the layers kept


def output(*command: object, text: str | None = None) -> str:
    result = subprocess.run(
        [str(part) for part in command], input=text, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result.stdout


def ingot(*arguments: object, text: str | None = None) -> list[Any]:
    return [json.loads(line) for line in output(ROOT / "build/bin/ingot", *arguments, text=text).splitlines()]


def shape(folder: Path, name: str) -> Path:
    """With a token for each byte, so that it can chat."""
    path = folder / f"{name}.gguf"
    if not path.exists():
        letters = [*range(33, 127), *range(161, 173), *range(174, 324)]
        keys = {"model": "gpt2", "pre": "qwen2", "tokens": [*map(chr, letters), "ĀĀ"], "merges": ["Ā Ā"]}
        more: dict[str, object] = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
        kept = replace(shape_model.SHAPES[name], layers=SHAPES[name])
        shape_model.write(str(path), kept, "q4_k_m", more | {"tokenizer.chat_template": CHAT})
    return path


def turns(folder: Path, _: Path | None) -> None:
    prose = " ".join((ROOT / "tests/data/prose.txt").read_text().split()) + " "
    for model, text in ((SMALL, (prose * 14)[:35000]), (shape(folder, "qwen3.5-0.8b"), (prose * 3)[:7950])):
        options = ["run", model, "-n", 16, "--json", "--seed", 1, "--cache-folder", folder / "cache"]
        first, second = ingot(*options, text=f"{text}\nAnd what happened after that?\n")
        (restarted,) = ingot(*options, text=f"{text}\n")
        for name, turn in {"first": first, "second": second, "first, after a restart": restarted}.items():
            print(model, name, *(turn[key] for key in ("prompt_tokens", "cached_tokens", "first_token_seconds")))


def replay(model: object, script: Path, *options: object) -> None:
    (result,) = ingot("bench", model, "--replay", script, "--repeats", 2, "--json", *options)
    plain, drafting = result["plain_tokens_per_second"], result["decode_tokens_per_second"]
    right = f"{result['accepted_tokens']} of {result['drafted_tokens']}"
    print(f"| {model} {options} | {script.stem} | {plain:.1f} | {drafting:.1f} | {drafting / plain:.2f}x | {right} |")


def drafts(folder: Path, _: Path | None) -> None:
    code = (ROOT / ".ci/layering.py").read_text().split("\n\n\n")[1]
    questions = {
        "edit": f"```python\n{code}\n```\nRename the function to `is_allowed`, and print the whole code again.",
        "prose": "Write a short story about a lighthouse keeper who finds a message in a bottle.",
    }
    for name, question in questions.items():
        (answer,) = ingot("run", LARGER, "-p", question, "-n", 120, "--temperature", 0, "--json")
        request, prompt = folder / "request.json", folder / "prompt.txt"
        request.write_text(
            json.dumps({"messages": [{"role": "user", "content": question}], "add_generation_prompt": True})
        )
        prompt.write_text(output(ROOT / "build/bin/ingot", "template", LARGER, "--request", request))
        script = {"prompt": ingot("tokenize", LARGER, "--file", prompt)[0], "answer": answer["tokens"]}
        (folder / f"{name}.json").write_text(json.dumps(script))
        replay(LARGER, folder / f"{name}.json")
    replay(LARGER, folder / "prose.json", "--draft", SMALL)


def replays(folder: Path, _: Path | None) -> None:
    for name in ("qwen3.5-0.8b", "qwen3-30b-a3b"):
        for script in ("edit", "prose"):
            replay(shape(folder, name), folder / f"{script}.json")


def logits_with_q4_0_cache(tokens: list[int]) -> np.ndarray:
    """llama.cpp's cache, in Transformers: each head of 64 is rotated by a Hadamard matrix, and rounded to Q4_0."""
    import torch
    from transformers import AttentionInterface, AutoModelForCausalLM

    hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6) / 8
    kind = gguf.GGMLQuantizationType.Q4_0

    def attend(_module: object, query: Any, key: Any, value: Any, *_: object, **__: object) -> tuple[Any, None]:
        kept = (gguf.dequantize(gguf.quantize(x.numpy() @ hadamard, kind), kind) @ hadamard for x in (key, value))
        key, value = map(torch.tensor, kept)
        sums = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        return sums.transpose(1, 2).contiguous(), None

    AttentionInterface.register("q4_0", attend)
    model = AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32, attn_implementation="q4_0")
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens]), use_cache=False).logits[0])


def caches(folder: Path, text: Path | None) -> None:
    import torch

    tokens = ingot("tokenize", SMALL, "--file", text)[0][:4000]

    def logits(kind: str) -> np.ndarray:
        if kind == "q4_0":
            return logits_with_q4_0_cache(tokens)
        ingot("logits", SMALL, "--tokens", ",".join(map(str, tokens)), "--kv", kind, "--out", folder / "logits.npy")
        return np.asarray(np.load(folder / "logits.npy"))

    exact = torch.tensor(logits("f16")).log_softmax(-1)
    for kind in ("q8", "q4", "tiered", "q4_0"):
        divergences = (exact.exp() * (exact - torch.tensor(logits(kind)).log_softmax(-1))).sum(-1)
        print(f"| {kind} | {divergences.mean():.2g} | {divergences[-1000:].mean():.2g} |", flush=True)


def write_adapter(model: Path, family: str, path: Path, rank: int = 16) -> Path:
    writer = gguf.GGUFWriter(path, family)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", rank)
    for tensor in gguf.GGUFReader(model).tensors:
        if re.fullmatch(r"blk\.\d+\.(attn_(q|k|v|output)|ffn_(gate|up|down))\.weight", tensor.name):
            for half, size in (("a", (rank, tensor.shape[0])), ("b", (tensor.shape[1], rank))):
                writer.add_tensor(
                    f"{tensor.name}.lora_{half}", shape_model.rng.normal(0, 0.01, size).astype(np.float16)
                )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def adapters(folder: Path, _: Path | None) -> None:
    for name in ("qwen3-0.6b", "llama-3.2-1b"):
        model, family = shape(folder, name), shape_model.SHAPES[name].arch
        four = [f"--lora={write_adapter(model, family, folder / f'adapter{index}.gguf')}" for index in range(4)]
        work = ["bench", model, "--prompt", 0, "--generate", 8, "--sequences", 4, "--mix-adapters", "--json"]
        for options in [[], four] * 3:
            print(name, len(options), "adapters:", ingot(*work, *options)[0]["decode_tokens_per_second"])


def fit(folder: Path, _: Path | None) -> None:
    for name in ("qwen3-0.6b", "qwen3.5-0.8b", "qwen3-30b-a3b"):
        model = shape(folder, name)
        for cap in ([], ["--memory", f"{model.stat().st_size / 2e6}MB"]):
            options = [model, "--context", 512, "--json", *cap]
            predicted = ingot("inspect", *options)[0]["peak_memory_bytes"]
            (result,) = ingot("bench", *options, "--prompt", 500, "--generate", 12, "--repeats", 1)
            print(name, model.stat().st_size, cap, predicted, result, flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (turns, drafts, replays, caches, adapters, fit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--text", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    tables[arguments.table](arguments.folder, arguments.text)


if __name__ == "__main__":
    main()
