#!/usr/bin/env python3
"""Times the browser's module on the CPU against the native program, and prints the medians as a Markdown table.

    browser_speed.py [qwen3-0.6b:q4_k_m ...] [--threads 1 2] [--rounds 3]

It needs `make`, `make web`, Chromium, and the oracle environment's Python. The two take turns, on files from
shape_model.py, which are written to --shapes if they are not there.
"""

import argparse
import json
import runpy
import shutil
import statistics
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import Any

import shape_model
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
PROMPT, GENERATE = 128, 32
OPEN = """async (threads) => {
    const { open } = await import("/ingot/ingot.js");
    globalThis.model?.close();
    globalThis.model = await open(files.files, { device: "cpu", threads, draft: "off", context: 1024 });
}"""
# Random prompts, so that none is found in the cache.
TIME = """async ([prompt, generate]) => {
    const run = async (length, max_tokens) => {
        const tokens = Array.from({ length }, () => Math.floor(Math.random() * 30000));
        return (await model.generate(tokens, { max_tokens, ignore_eos: true, temperature: 0 })).details;
    };
    return [prompt / (await run(prompt, 1)).first_token_seconds, (await run(1, generate + 1)).decode_tokens_per_second];
}"""


def model_file(name: str, folder: Path) -> Path:
    shape_name, mix = name.split(":")
    path, shape = folder / "with-tokenizers" / f"{shape_name} {mix}.gguf", shape_model.SHAPES[shape_name]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        shape_model.write(f"{path}.partial", shape, mix, shape_model.placeholder_tokenizer(shape))
        Path(f"{path}.partial").rename(path)
    return path


def time_native(model: Path, threads: int) -> list[float]:
    options = ["--device=cpu", f"--threads={threads}", f"--prompt={PROMPT}", f"--generate={GENERATE}", "--repeats=1"]
    output = subprocess.check_output([ROOT / "build/bin/ingot", "bench", model, "--json", *options])
    return [json.loads(output)[f"{work}_tokens_per_second"] for work in ("prefill", "decode")]


def compare(page: Any, model: Path, threads: int, rounds: int) -> None:
    page.set_input_files("#files", model)
    page.evaluate(OPEN, threads)
    page.evaluate(TIME, [16, 8])  # the browser optimises what it has seen run
    times = [(*page.evaluate(TIME, [PROMPT, GENERATE]), *time_native(model, threads)) for _ in range(rounds)]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    for work, ours, native in zip(("Prefill", "Decode"), medians[:2], medians[2:], strict=True):
        print(f"| {work}, {model.stem} | {threads} | {ours:.1f} | {native:.1f} | {ours / native:.0%} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=["llama-3.2-1b:q4_k_m", "qwen3-0.6b:q4_k_m", "qwen3-0.6b:q8_0"])
    parser.add_argument("--shapes", type=Path, default=Path(tempfile.gettempdir()) / "ingot-shapes")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    server = runpy.run_path(str(ROOT / "web" / "serve.py"))["site_server"](0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/ingot/")
        page.evaluate("""() => { document.body.innerHTML = '<input id="files" type="file">'; }""")
        print("| Work | Threads | Browser | Native | Ratio |\n|---|---|---|---|---|")
        for model in arguments.models:
            for threads in arguments.threads:
                compare(page, model_file(model, arguments.shapes), threads, arguments.rounds)


if __name__ == "__main__":
    main()
