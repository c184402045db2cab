#!/usr/bin/env python3
"""Time all-MiniLM-L6-v2 in f32 in Ingot and in ONNX Runtime, taking turns.

It needs the oracle environment, and the onnxruntime package.

The texts are runs of words from Python's own documentation. Both engines' times include tokenizing, and neither's
includes loading. ONNX Runtime gets its best case: batches of 32 texts of like length.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL, ONNX_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
BATCH, CONTEXT = 32, 256


def ingot_seconds(program: Path, texts: list[str], threads: int) -> float:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(*texts, sep="\n", file=file, flush=True)
        options = ["--file", file.name, "--truncate", "--device=cpu", f"--threads={threads}"]
        start = time.perf_counter()
        subprocess.run([program, "embed", MODEL, *options], check=True, capture_output=True)
        return time.perf_counter() - start


def onnx_seconds(session: onnxruntime.InferenceSession, tokenizer: Tokenizer, texts: list[str]) -> float:
    start = time.perf_counter()
    rows = sorted((tokenizer.encode(text).ids for text in texts), key=len)
    for first in range(0, len(rows), BATCH):
        batch = rows[first : first + BATCH]
        ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
        session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids})
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--program", type=Path, default=Path(__file__).parent.parent / "build/bin/ingot")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(CONTEXT)
    words = " ".join(topics.values()).split()

    print("| Words a text | Ingot, texts/s | ONNX Runtime, texts/s |\n|---|---|---|")
    for length, count in ((12, 512), (120, 64)):
        texts = [" ".join(words[i * length : (i + 1) * length]) for i in range(count)]
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            loading = ingot_seconds(arguments.program, ["a"], arguments.threads)
            ours.append(ingot_seconds(arguments.program, texts, arguments.threads) - loading)
            theirs.append(onnx_seconds(session, tokenizer, texts))
        print(f"| {length} | {count / statistics.median(ours):.0f} | {count / statistics.median(theirs):.0f} |")


if __name__ == "__main__":
    main()
