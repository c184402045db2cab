"""Checks that each folder of src/ includes only the layers below it, and that no backend includes another."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

LAYERS = ["base", "image", "quant", "checkpoint", "graph", "model", "backend", "text", "engine", "convert", "api"]
LAYERS += ["library", "server", "cli"]
INCLUDE = re.compile(r'^\s*#\s*include "([^"]+)"', re.MULTILINE)


def may_include(source: tuple[str, ...], header: tuple[str, ...]) -> bool:
    if header[0] == "ingot":
        return LAYERS.index(source[0]) >= LAYERS.index("api")
    if header[0] not in LAYERS:
        return True
    if header[0] == "backend" and len(header) > 2:
        return source[:2] in (header[:2], ("backend", "devices.cpp"))
    return LAYERS.index(header[0]) <= LAYERS.index(source[0])


def violations(files: Iterable[Path]) -> Iterator[str]:
    for path in files:
        if path.parts[0] == "src":
            for header in INCLUDE.findall(path.read_text()):
                if not may_include(path.parts[1:], Path(header).parts):
                    yield f"{path} may not include {header}"
