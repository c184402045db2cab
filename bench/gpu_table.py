#!/usr/bin/env python3
"""Print the GPU's speed on published models' shapes, as a Markdown table.

    gpu_table.py FOLDER [--program build/bin/ingot] [--only llama-3.2-1b]

FOLDER keeps the models that shape_model.py writes: 74 GB for all of them. Needs numpy alone.
"""

import argparse
import json
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import shape_model


@dataclass(frozen=True)
class Work:
    title: str
    shape: str
    mix: str = "q4_k_m"
    prompt: int = 0
    depth: int = 0
    sequences: int = 1
    kv: str = "f16"

    def model(self, folder: Path) -> Path:
        return folder / f"{self.shape}.{self.mix}.gguf"


WORKS = [
    Work("Decode", "qwen3-0.6b"),
    Work("Decode", "llama-3.2-1b"),
    Work("Decode", "llama-3.2-1b", "bf16"),
    Work("Decode", "llama-3.2-3b"),
    Work("Decode", "qwen3-4b"),
    Work("Decode", "llama-3.1-8b"),
    Work("Decode", "llama-3.1-8b", "q8_0"),
    Work("Decode", "llama-3.1-8b", "bf16"),
    Work("Decode", "qwen3.5-0.8b"),
    Work("Decode", "qwen3.5-27b"),
    Work("Decode", "qwen3-30b-a3b"),
    Work("Decode at depth 16,384", "llama-3.1-8b", depth=16384),
    Work("The same, with `--kv q8`", "llama-3.1-8b", depth=16384, kv="q8"),
    Work("The same, with `--kv q4`", "llama-3.1-8b", depth=16384, kv="q4"),
    Work("8 sequences at depth 256", "llama-3.1-8b", depth=256, sequences=8),
    Work("32 sequences at depth 256", "llama-3.1-8b", depth=256, sequences=32),
    Work("32 sequences at depth 256", "qwen3-30b-a3b", depth=256, sequences=32),
    Work("Prefill of 512", "llama-3.1-8b", prompt=512),
    Work("Prefill of 4,096", "llama-3.2-3b", prompt=4096),
    Work("Prefill of 4,096", "qwen3-4b", prompt=4096),
    Work("Prefill of 4,096", "llama-3.1-8b", prompt=4096),
    Work("Prefill of 4,096", "qwen3.5-27b", prompt=4096),
    Work("Prefill of 4,096", "qwen3-30b-a3b", prompt=4096),
]
GENERATED_TOKENS = 128


def write_model(path: Path, work: Work) -> None:
    if not path.exists():
        draft = path.with_suffix(".draft")
        shape_model.write(str(draft), shape_model.SHAPES[work.shape], work.mix)
        draft.rename(path)


def tokens_per_second(program: Path, folder: Path, work: Work) -> float:
    counts = {
        "prompt": work.prompt,
        "generate": 0 if work.prompt else GENERATED_TOKENS,
        "depth": work.depth,
        "sequences": work.sequences,
        "context": 32768,
    }
    options = [f"--{name}={count}" for name, count in counts.items()]
    command = [
        str(program.resolve()),
        "bench",
        str(work.model(folder)),
        "--device=cuda",
        f"--kv={work.kv}",
        "--json",
        *options,
    ]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return float(report["prefill_tokens_per_second" if work.prompt else "decode_tokens_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build" / "bin" / "ingot")
    parser.add_argument("--only", choices=sorted({work.shape for work in WORKS}), help="time only this shape")
    args = parser.parse_args()
    works = [work for work in WORKS if args.only in (None, work.shape)]
    models = {work.model(args.folder): work for work in works}
    args.folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_model, models.keys(), models.values()))

    print("| Work | Model | Tokens a second |\n|---|---|---|")
    for work in works:
        rate = tokens_per_second(args.program, args.folder, work)
        print(f"| {work.title} | {work.shape} {work.mix} | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
