#!/usr/bin/env python3
"""Time Ingot's CPU backend against a peer's llama-bench, and print the medians as a Markdown table.

    compare_cpu.py PEER/bin/llama-bench [--only llama-3.2-1b] [--rounds 3] [--chart docs/cpu.svg]

The engines take turns on the same files, so that a noisy machine slows both. The files come from
shape_model.py, and are written to --shapes if they are not there. The peer runs with flash
attention, and with and without run-time repacking if it has that; its better median counts.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).parent
CHART_STYLE = 'font-family="sans-serif" font-size="13" fill="#222"'


@dataclass(frozen=True)
class Work:
    title: str
    shape: str
    mix: str = "q4_k_m"
    layers: int = 0
    prompt: int = 0
    generate: int = 0
    depth: int = 0
    sequences: int = 1  # the peer gets as many rows of one prompt


WORKS = [
    Work("Prefill, llama-3.2-1b", "llama-3.2-1b", prompt=512),
    Work("Prefill, qwen3-0.6b", "qwen3-0.6b", prompt=512),
    Work("Prefill, qwen3.5-0.8b", "qwen3.5-0.8b", prompt=512),
    Work("Prefill, qwen3-30b-a3b, 8 layers", "qwen3-30b-a3b", layers=8, prompt=512),
    Work("Prefill of 4,096, qwen3-0.6b", "qwen3-0.6b", prompt=4096),
    Work("Prefill, qwen3-0.6b q8_0", "qwen3-0.6b", "q8_0", prompt=512),
    Work("Prefill, qwen3-0.6b bf16", "qwen3-0.6b", "bf16", prompt=512),
    Work("Decode, llama-3.2-1b", "llama-3.2-1b", generate=32),
    Work("Decode, qwen3-0.6b", "qwen3-0.6b", generate=32),
    Work("Decode, qwen3.5-0.8b", "qwen3.5-0.8b", generate=32),
    Work("Decode at depth 8,192, qwen3-0.6b", "qwen3-0.6b", generate=16, depth=8192),
    Work("Eight rows a step, qwen3-0.6b", "qwen3-0.6b", generate=16, sequences=8),
]


def output_of(*command: object) -> Any:
    return json.loads(subprocess.run([str(word) for word in command], check=True, capture_output=True).stdout)


def model_file(work: Work, folder: Path) -> Path:
    path = folder / f"{work.shape}-{work.mix}{f'-{work.layers}' if work.layers else ''}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        command = [BENCH / "shape_model.py", work.shape, work.mix, partial, f"--layers={work.layers}"]
        subprocess.run([sys.executable, *map(str, command)], check=True)
        partial.rename(path)
    return path


def time_ingot(program: Path, model: Path, work: Work, threads: int) -> float:
    sizes = [f"--{name}={getattr(work, name)}" for name in ("prompt", "generate", "depth", "sequences")]
    result = output_of(program, "bench", model, "--device=cpu", f"--threads={threads}", "--repeats=1", "--json", *sizes)
    return float(result["prefill_tokens_per_second" if work.prompt else "decode_tokens_per_second"])


@dataclass(frozen=True)
class Peer:
    program: Path
    usage: str

    @staticmethod
    def at(program: Path) -> "Peer":
        return Peer(program, subprocess.run([program, "--help"], capture_output=True, text=True).stdout)

    def variants(self) -> list[list[str]]:
        return [["-rtr", "0"], ["-rtr", "1"]] if "-rtr" in self.usage else [[]]

    def sizes(self, work: Work) -> list[object]:
        if work.sequences > 1:
            return ["-p", work.sequences, "-n", 0, "-r", work.generate]
        if work.depth and "-gp" in self.usage:
            return ["-p", 0, "-n", 0, "-gp", f"{work.depth},{work.generate}", "-r", 1]
        return ["-p", work.prompt, "-n", work.generate, "-r", 1, *(["-d", work.depth] if work.depth else [])]

    def time(self, model: Path, work: Work, threads: int, variant: list[str]) -> float:
        options = ["-t", threads, "-fa", 1, "-ngl", 0, "-o", "json", *self.sizes(work), *variant]
        return float(output_of(self.program, "-m", model, *options)[0]["avg_ts"])


def chart(ratios: dict[str, float]) -> str:
    """An SVG with a bar for each ratio, and a line where the engines are equal."""
    left, unit, pitch = 250, 140, 24
    height = pitch * (len(ratios) + 2)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for row, (title, ratio) in enumerate(ratios.items(), 1):
        y, width = pitch * row, round(unit * ratio)
        parts += [
            f'<text x="{left - 8}" y="{y}" text-anchor="end">{title}</text>',
            f'<rect x="{left}" y="{y - 13}" width="{width}" height="17" fill="#c9762b"/>',
            f'<text x="{left + width + 6}" y="{y}">{ratio:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{left + unit} 6V{height - pitch - 10}" stroke="#222" stroke-dasharray="4 3"/>',
        f'<text x="{left + unit}" y="{height - 16}" text-anchor="middle">the peer</text>',
    ]
    size = f'width="{left + round(unit * max(ratios.values())) + 60}" height="{height}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {CHART_STYLE}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", type=Path, help="the peer's llama-bench")
    parser.add_argument("--program", type=Path, default=BENCH.parent / "build/bin/ingot")
    parser.add_argument("--shapes", type=Path, default=Path(tempfile.gettempdir()) / "ingot-shapes")
    parser.add_argument("--only", nargs="+", default=[""], help="run the rows whose titles end with one of these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="also draw the ratios, as an SVG")
    arguments = parser.parse_args()
    ratios = {}
    peer = Peer.at(arguments.peer)

    print("| Work | Ingot, tokens/s | Peer, tokens/s | Ratio |\n|---|---|---|---|")
    for work in (work for work in WORKS if work.title.endswith(tuple(arguments.only))):
        model = model_file(work, arguments.shapes)
        rounds = [
            [
                time_ingot(arguments.program, model, work, arguments.threads),
                *(peer.time(model, work, arguments.threads, variant) for variant in peer.variants()),
            ]
            for _ in range(arguments.rounds)
        ]
        ours, *theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
        ratios[work.title] = ours / max(theirs)
        print(f"| {work.title} | {ours:.1f} | {max(theirs):.1f} | {ratios[work.title]:.2f}x |", flush=True)
    if arguments.chart:
        arguments.chart.write_text(chart(ratios))


if __name__ == "__main__":
    main()
