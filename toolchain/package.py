"""Installs the build in build/package, with the libraries that it needs and their licences. Use it through `make`.

That tree runs from any place on Linux with glibc 2.28. The tarball is made of it, and the wheel of part of it.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
from pathlib import Path

from licences import copy_licences

TREE = Path("build/package")
# Packages whose code is in our own files: headers, and static libraries.
COMPILED_IN = {"cli11", "cpp-httplib", "nlohmann_json", "pcre2-static", "libstdcxx", "libgcc"}
# Two of these in one process would clash, and what the bundled libraries ask of it is old enough.
FROM_THE_SYSTEM = {"libstdc++.so.6"}
# NVIDIA's wheel, beside ours in site-packages.
NVRTC_WHEEL = "$ORIGIN/../../nvidia/cuda_nvrtc/lib"


def run(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def bundle(binary: Path, search_path: str, tools: Path, patchelf: Path) -> set[str]:
    """Copies in what it needs, under names that the host program's own OpenSSL or zlib cannot be mistaken for."""
    bundled = set()
    for name in run(patchelf, "--print-needed", binary).split():
        source, copy = tools / "lib" / name, TREE / "lib" / name.replace(".so", "-ingot.so")
        if name in FROM_THE_SYSTEM or not source.exists():
            continue
        bundled.add(f"lib/{source.resolve().name}")
        if not copy.exists():
            shutil.copyfile(source, copy)
            run(next(tools.glob("bin/*-linux-gnu-strip")), "--strip-unneeded", copy)
            run(patchelf, "--set-soname", copy.name, copy)
            bundled |= bundle(copy, "$ORIGIN", tools, patchelf)
        run(patchelf, "--replace-needed", name, copy.name, binary)
    run(patchelf, "--set-rpath", search_path, binary)
    return bundled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="the build environment")
    parser.add_argument("--patchelf", type=Path, required=True)
    arguments = parser.parse_args()
    shutil.rmtree(TREE, ignore_errors=True)
    run(arguments.tools / "bin" / "cmake", "--install", "build", "--prefix", TREE, "--strip")
    bundled: set[str] = set()
    for binary in (TREE / "bin" / "ingot", (TREE / "lib" / "libingot.so").resolve()):
        bundled |= bundle(binary, f"$ORIGIN/../lib:{NVRTC_WHEEL}", arguments.tools, arguments.patchelf)
    copy_licences(arguments.tools, COMPILED_IN, bundled, TREE / "share" / "licenses")


if __name__ == "__main__":
    main()
