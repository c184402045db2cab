"""Copies the licences of what a package holds. As a program, which `make web` runs, it serves the browser's module."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from pathlib import Path

IN_THE_MODULE = {"libhwy", "nlohmann_json", "simdjson"}
OF_EMSCRIPTEN = {
    "emscripten": "LICENSE",
    "musl": "system/lib/libc/musl/COPYRIGHT",
    "libcxx": "system/lib/libcxx/LICENSE.TXT",
    "compiler-rt": "system/lib/compiler-rt/LICENSE.TXT",
}


def copy_texts(texts: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for text in texts:
        shutil.copyfile(text, folder / text.name)


def copy_licences(tools: Path, names: set[str], files: set[str], target: Path) -> None:
    """Of the environment's packages that have one of these names, or hold one of these files."""
    for record in (json.loads(path.read_text()) for path in tools.glob("conda-meta/*.json")):
        if record["name"] not in names and files.isdisjoint(record["files"]):
            continue
        texts = [path for path in Path(record["extracted_package_dir"]).glob("info/licenses/**/*") if path.is_file()]
        texts = texts or [tools / name for name in record["files"] if name.startswith("share/licenses/")]
        if not texts:
            sys.exit(f"The licence of {record['name']} has left the package cache: delete {tools}, and try again.")
        copy_texts(texts, target / record["name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, required=True, help="the build environment")
    parser.add_argument("--web", type=Path, required=True, help="the web environment")
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    copy_licences(arguments.tools, IN_THE_MODULE, set(), arguments.target)
    for name, path in OF_EMSCRIPTEN.items():
        copy_texts([next(arguments.web.glob("lib/emscripten-*")) / path], arguments.target / name)


if __name__ == "__main__":
    main()
