"""Fuzzes each parser, from the seeds of seeds.py. Use it through `make fuzz`.

What a target learns, and any input that fails, stays in build/fuzz/runs/NAME.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from seeds import PARSERS, words_of
from support.program import ROOT

FOLDER = ROOT / "build" / "fuzz"
FLAGS = ["-dict=words", "-timeout=0", "-rss_limit_mb=4096", "-entropic_scale_per_exec_time=1", "-print_final_stats=1"]
# Tracing every allocation takes a third of the time. A failing input can be run again without this.
SANITIZER = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=32"}


def prepare(name, make, folder):
    """Writes the seeds, and returns the target's environment."""
    inputs = FOLDER / "runs" / name / "inputs"
    inputs.mkdir(parents=True, exist_ok=True)
    inputs.with_name("words").write_text("".join(f'"{word}"\n' for word in words_of(name)))
    target, model, file, seeds = make(folder)
    for index, seed in enumerate(seeds or [file]):
        content = seed.read_bytes() if isinstance(seed, Path) else seed.encode() if isinstance(seed, str) else seed
        (inputs / f"seed{index}").write_bytes(content)
    return {"INGOT_FUZZ_TARGET": target, "INGOT_FUZZ_MODEL": str(model), "INGOT_FUZZ_FILE": str(file)}


def fuzz(name, settings, seconds):
    log = subprocess.run(
        [FOLDER / "bin" / "fuzz", "inputs", *FLAGS],
        cwd=FOLDER / "runs" / name,
        env=SANITIZER | os.environ | settings,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, resource.RLIM_INFINITY)),
        stderr=subprocess.PIPE,
        errors="replace",
    )
    inputs, edges = (re.findall(rf"{key}: +(\d+)", log.stderr) for key in ("executed_units", "cov"))
    passed = log.returncode == 0 and bool(edges)
    print(f"{name}:", f"{inputs[-1]} inputs, {edges[-1]} edges" if passed else log.stderr[-6000:], flush=True)
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", help=f"of {', '.join(PARSERS)}; by default all")
    parser.add_argument("--seconds", type=int, default=600, help="of processor time, which a parser's targets share")
    arguments = parser.parse_args()
    passed = []
    for targets in map(PARSERS.__getitem__, arguments.parsers or PARSERS):
        for name, make in targets.items():
            with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:  # each input is written there
                passed.append(fuzz(name, prepare(name, make, Path(folder)), arguments.seconds // len(targets)))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
