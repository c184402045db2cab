"""Times the encoding of a 768 x 768 image by Ingot and by Transformers in bf16.

The tower has the shape of Qwen3.5-0.8B's and random weights. Run it with the oracle environment's Python.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

MODELS: Any = AutoModelForImageTextToText  # whose own annotations are incomplete
PROGRAM = Path(__file__).resolve().parents[1] / "build" / "bin" / "ingot"
TOWER = {"depth": 12, "hidden_size": 768, "intermediate_size": 3072, "num_heads": 12, "out_hidden_size": 1024}
TEXT = {"hidden_size": 1024, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 64}


def time_transformers(folder: Path, device: str, repeats: int) -> float:
    model = MODELS.from_pretrained(folder, dtype=torch.bfloat16).to(device)
    processor, seconds = Qwen2VLImageProcessorPil.from_pretrained(folder), []
    for _ in range(repeats + (device == "cuda")):  # a GPU's first run warms it up
        start = time.perf_counter()
        inputs = processor(Image.open(folder / "image.jpg"), return_tensors="pt").to(device)
        with torch.no_grad():
            model.model.visual(inputs["pixel_values"], inputs["image_grid_thw"]).pooler_output.cpu()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[-repeats:])


def time_ingot(folder: Path, device: str, repeats: int) -> float:
    options = ["--prompt", "0", "--generate", "0", "--device", device, "--repeats", str(repeats), "--json"]
    report = subprocess.check_output([PROGRAM, "bench", folder, "--image", folder / "image.jpg", *options])
    return float(json.loads(report)["image_seconds"])


def write_model(folder: Path, depth: int) -> None:
    config = AutoConfig.for_model("qwen3_5", vision_config=TOWER | {"depth": depth}, text_config=TEXT)
    MODELS.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    Qwen2VLImageProcessorPil(patch_size=16).save_pretrained(folder)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (768, 768, 3), np.uint8)).save(folder / "image.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--depth", type=int, default=TOWER["depth"], help="the tower's layers")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_model(Path(name), arguments.depth)
        for engine, timer in {"Ingot": time_ingot, "Transformers": time_transformers}.items():
            print(f"{engine:<13}{timer(Path(name), arguments.device, arguments.repeats):.3f} s", flush=True)


if __name__ == "__main__":
    main()
