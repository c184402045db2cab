"""Prints how the Python package's time and memory grow when a job is ten times as large.

The model is tiny, so that what is timed is everything but its arithmetic. Run it with `ingot` installed, the oracle's
packages, and PYTHONPATH=tests.
"""

import json
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import ingot
from safetensors.numpy import load_file, save_file
from support.scripted_models import scripted_model


def schema(properties: int) -> dict[str, object]:
    fields = {f"field{i}": {"enum": [i, "x"]} for i in range(properties)}
    return {"properties": fields, "required": list(fields), "additionalProperties": False, "type": "object"}


# Each with its usual size.
JOBS: dict[str, tuple[int, Callable[[ingot.Model, int], object]]] = {
    "prompt, in tokens": (2000, lambda model, n: model.generate("x" * n, max_tokens=1)),
    "text to tokenize, in words": (100_000, lambda model, n: model.tokenize("word " * n)),
    "conversation, in messages": (100, lambda model, n: model.chat([{"role": "user", "content": "1"}] * n)),
    "schema, in properties": (50, lambda model, n: model.generate("1", schema=schema(n))),
    "batch, in prompts": (1000, lambda model, n: model.batch([f"{i}1" for i in range(n)])),
    "layers, of nine tensors": (40, lambda model, n: model.generate("1")),
}


def make_model(folder: Path, layers: int) -> None:
    scripted_model(folder, {"1": ["first"]}, context=100_000)
    tensors = load_file(folder / "model.safetensors")
    layer = {name: tensor for name, tensor in tensors.items() if ".layers." in name}
    tensors |= {name.replace(".0.", f".{i}."): layer[name].copy() for name in layer for i in range(layers)}
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))


def kilobytes(key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(name: str, size: int, folder: Path) -> str:
    before, start = kilobytes("VmRSS"), time.process_time()
    JOBS[name][1](ingot.Model(folder, device="cpu", threads=1), size)
    return f"{size:,}: {time.process_time() - start:.2f} s, {(kilobytes('VmHWM') - before) / 1000:.0f} MB"


def main() -> None:
    for name, (usual, _) in JOBS.items():
        cells = []
        for size in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as holder, multiprocessing.get_context("spawn").Pool(1) as fresh:
                make_model(Path(holder, "m"), size if name.startswith("layers") else 1)
                cells.append(fresh.apply(measure, (name, size, Path(holder, "m"))))
        print(f"| {name.capitalize()} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
