"""Converts a model with Ingot and with llama-quantize, and prints each file's size and KL divergence.

    bench/quantization.py MODEL CALIBRATION.txt TEXT.txt FOLDER [--plot OUT.svg]

llama-quantize and llama-imatrix must be on the PATH. Files and results stay in FOLDER, and a second run uses them.
"""

import argparse
import json
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

INGOT = Path(__file__).resolve().parents[1] / "build" / "bin" / "ingot"
# Who converts, whether with the calibration text, and to what. A budget is matched to the size of another file.
SERIES = {
    "llama-quantize": ["q4_k_m"],
    "llama-quantize, calibrated": ["iq3_xxs", "q4_k_m"],
    "Ingot": ["q4_k_m"],
    "Ingot, calibrated": ["q4_k_m"],
    "Ingot, budget": ["as q4_k_m"],
    "Ingot, trellis": ["trellis3"],
}
COLOURS = ["#e69f00", "#d55e00", "#56b4e9", "#0072b2", "#009e73", "#cc79a7"]


@dataclass
class Point:
    series: str
    kind: str
    megabytes: float
    divergence: float


def run(*command: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, capture_output=True, text=True).stdout


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.folder = options, Path(options.folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def ingot(self, *arguments: object) -> str:
        return run(self.options.program, *arguments, "--threads", self.options.threads)

    def whole(self) -> Path:
        if not (path := self.folder / "f32.gguf").exists():
            self.ingot("convert", self.options.model, path, "--type", "f32")
        return path

    def importance(self) -> Path:
        if not (path := self.folder / "imatrix.gguf").exists():
            text = ["-f", self.options.calibration, "-c", 512, "-b", 512, "--no-ppl", "-t", self.options.threads]
            run("llama-imatrix", "-m", self.whole(), "-o", path, *text)
        return path

    def budget_like(self, kind: str) -> str:
        """The most bits for each weight of a matrix at which a file is no larger than llama-quantize's."""
        report = json.loads(self.ingot("inspect", self.file("llama-quantize, calibrated", kind), "--json"))
        size = sum(size for name, size in report["bytes_by_type"].items() if name != "F32")
        weights = sum(math.prod(tensor["shape"]) for tensor in report["tensors"] if tensor["type"] != "F32")
        return f"{math.floor(8000 * size / weights) / 1000}bpw"

    def file(self, series: str, kind: str) -> Path:
        path = self.folder / f"{series.replace(', ', '-')}-{kind.replace(' ', '-')}.gguf"
        calibrated = "," in series
        if path.exists():
            return path
        if series.startswith("Ingot"):
            kind = self.budget_like(kind.removeprefix("as ")) if kind.startswith("as ") else kind
            text = ["--calibrate", self.options.calibration] if calibrated else []
            self.ingot("convert", self.options.model, path, "--type", kind, *text)
        else:
            importance = ["--imatrix", self.importance()] if calibrated else []
            run("llama-quantize", *importance, self.whole(), path, kind, self.options.threads)
        return path

    def measure(self, series: str, kind: str) -> Point:
        path = self.file(series, kind)
        if not (result := path.with_suffix(".eval.json")).exists():
            text = ["--text", self.options.text, "--context", 512, "--device", "cpu", "--json"]
            result.write_text(self.ingot("eval", path, "--against", self.options.model, *text))
        return Point(series, kind, path.stat().st_size / 1e6, json.loads(result.read_text())["kl_divergence"])


def plot(points: list[Point], title: str) -> str:
    sizes, logs = [point.megabytes for point in points], [math.log(point.divergence) for point in points]

    def x(size: float) -> int:
        return round(90 + 440 * (size - min(sizes)) / (max(sizes) - min(sizes)))

    def y(divergence: float) -> int:
        return round(310 - 260 * (math.log(divergence) - min(logs)) / (max(logs) - min(logs)))

    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 380" font-family="sans-serif" font-size="13">']
    parts += ['<rect width="780" height="380" fill="white"/>', f'<text x="70" y="22">{title}</text>']
    for tick in (digit * 10.0**power for power in range(-4, 1) for digit in (1, 2, 5)):
        if 35 < y(tick) < 330:
            parts += [f'<path d="M70 {y(tick)}H570" stroke="#ddd"/><text x="25" y="{y(tick) + 4}">{tick:g}</text>']
    for size in range(0, round(max(sizes)) + 10, 5 if max(sizes) - min(sizes) < 50 else 100):
        if 70 <= x(size) <= 570:
            parts += [f'<path d="M{x(size)} 35V330" stroke="#ddd"/><text x="{x(size) - 20}" y="350">{size} MB</text>']
    for index, (series, colour) in enumerate(zip(SERIES, COLOURS, strict=True)):
        own = [(x(point.megabytes), y(point.divergence), point.kind) for point in points if point.series == series]
        parts += [f'<polyline points="{" ".join(f"{a},{b}" for a, b, _ in own)}" fill="none" stroke="{colour}"/>']
        for a, b, label in [*own, (595, 60 + 22 * index, series)]:
            parts += [
                f'<g fill="{colour}"><circle cx="{a}" cy="{b}" r="4"/><text x="{a + 8}" y="{b + 4}">{label}</text></g>'
            ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "calibration", "text", "folder"):
        parser.add_argument(name)
    parser.add_argument("--program", default=INGOT)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="only the rows that have this in their converter or type")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    comparison, points = Comparison(options), []
    print("| Converter | Type | MB | KL |\n|---|---|---|---|")
    for series, kind in ((s, k) for s, kinds in SERIES.items() for k in kinds if options.only in f"{s} {k}"):
        points.append(point := comparison.measure(series, kind))
        print(f"| {series} | {kind} | {point.megabytes:.1f} | {point.divergence:.4f} |", flush=True)
    if options.plot:
        options.plot.write_text(plot(points, f"{options.model}: mean KL divergence (log scale) against file size"))


if __name__ == "__main__":
    main()
