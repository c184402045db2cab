"""Prints how fast the installed Python package decodes, in turn with `ingot bench`, and with its sampling."""

import argparse
import json
import statistics
import subprocess
import sys
import time

import ingot

TOKENS = 128


def through_python(name: str) -> float:
    """By Python's own clock, from the call to its result."""
    with ingot.Model(name, draft="off", model_defaults=False) as model:
        options: ingot.Options = {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "ignore_eos": True}
        model.generate([1], **(options | {"max_tokens": 2}))
        start = time.perf_counter()
        result = model.generate([2], **(options | {"max_tokens": TOKENS}))
        return len(result.tokens) / (time.perf_counter() - start)


def through_bench(name: str) -> float:
    options = ["--prompt", "0", "--generate", str(TOKENS), "--repeats", "1", "--json"]
    report = subprocess.run([sys.executable, "-m", "ingot", "bench", name, *options], check=True, capture_output=True)
    return float(json.loads(report.stdout)["decode_tokens_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    rounds = [(through_python(arguments.model), through_bench(arguments.model)) for _ in range(arguments.rounds)]
    for label, rates in zip(("Python", "bench"), zip(*rounds, strict=True), strict=True):
        print(f"{label}: {statistics.median(rates):.1f} tokens/s, from {min(rates):.1f} to {max(rates):.1f}")


if __name__ == "__main__":
    main()
