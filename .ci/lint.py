"""Runs the layering check, the formatters and the linters, on the given files or on all. Use it through `make lint`."""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import layering

CPP_SUFFIXES = (".cpp", ".h", ".hpp", ".c", ".cu", ".cuh")


def project_files(paths: list[str]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if Path(name).is_file()})


def passes(command: str, files: list[Path]) -> bool:
    return not files or subprocess.run([*command.split(), *files]).returncode == 0


@functools.cache
def own_includes(path: Path) -> list[Path]:
    folders = (Path("src"), Path("include"), Path("tests/unit"), path.parent)
    candidates = (folder / name for name in layering.INCLUDE.findall(path.read_text()) for folder in folders)
    return [candidate for candidate in candidates if candidate.is_file()]


def fingerprint(source: Path, flags: list[str]) -> str:
    """Changes with anything that could change clang-tidy's verdict."""
    seen, pending = {Path(".clang-tidy"), Path("toolchain/lint.lock")}, [source]
    while pending:
        if (path := pending.pop()) not in seen:
            seen.add(path)
            pending += own_includes(path)
    command = " ".join(flags).replace(os.getcwd(), "").encode()
    return hashlib.sha256(b"\0".join([command, *(path.read_bytes() for path in sorted(seen))])).hexdigest()


@functools.cache
def precompiled(header: str, flags: tuple[str, ...]) -> str:
    """Clang's own copy of a header that GCC precompiles. It saves a third of clang-tidy's time."""
    path = f"{header}.{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}.pch"
    compiler = ["clang++-22", "--no-default-config", "-w", "-fpch-instantiate-templates"]
    subprocess.run([*compiler, *flags, "-c", "-x", "c++-header", header, "-o", path], check=True)
    return path


def tidy(sources: list[Path], toolchain: Path) -> bool:
    """Files that passed before, in any checkout, are not checked again."""
    passed = toolchain.parent / "tidy-passed"
    passed.mkdir(exist_ok=True)
    entries = json.loads(Path("build/compile_commands.json").read_text())
    commands = {entry["file"]: shlex.split(entry["command"]) for entry in entries}
    target = "x86_64-conda-linux-gnu"
    system = [f"--target={target}", f"--gcc-toolchain={toolchain}", f"--sysroot={toolchain / target / 'sysroot'}"]
    precompiling = threading.Lock()

    def check(source: Path) -> bool:
        command = commands[str(source.resolve())]
        flags = [flag for flag in command[1 : command.index("-o")] if not flag.startswith("-munroll")] + system
        header = None
        if "-include" in flags:
            header = flags.pop(flags.index("-include") + 1)
            flags.remove("-include")
        stamp = passed / fingerprint(source, flags)
        if not stamp.exists():
            flags = [flag for flag in flags if not flag.startswith(("-O", "-mvzeroupper"))]
            if header:
                with precompiling:
                    shared = tuple(flag for flag in flags if not flag.startswith(("-D", "-I")))
                    flags += ["-include-pch", precompiled(header, shared)]
            result = subprocess.run(["clang-tidy", "--quiet", source, "--", *flags], capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
                return False
            stamp.touch()
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(check, sources)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--format", action="store_true", help="rewrite the files, and check nothing")
    parser.add_argument("--toolchain", type=Path, help="the build environment")
    arguments = parser.parse_args()
    files = project_files(arguments.paths)
    cpp = [path for path in files if path.suffix in CPP_SUFFIXES]
    python = [path for path in files if path.suffix == ".py"]
    if arguments.format:
        passes("clang-format -i", cpp)
        passes("ruff check --quiet --fix-only", python)
        passes("ruff format --quiet", python)
        return

    misplaced = list(layering.violations(cpp))
    print(*misplaced, sep="\n", end="\n" if misplaced else "")
    results = {
        "layering": not misplaced,
        "clang-format": passes("clang-format --dry-run --Werror", cpp),
        "ruff check": passes("ruff check --quiet", python),
        "ruff format": passes("ruff format --check --quiet", python),
        "mypy": passes("mypy --no-error-summary", [path for path in python if path.parts[0] != "tests"]),
        "clang-tidy": tidy([path for path in cpp if path.suffix == ".cpp"], arguments.toolchain),
    }
    failed = [name for name, ok in results.items() if not ok]
    print(f"lint failed: {', '.join(failed)}" if failed else f"lint passed on {len(cpp) + len(python)} files")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
