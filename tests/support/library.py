"""The built tree, and the Python package over it."""

import functools
import importlib
import sys
import tempfile
from pathlib import Path

from support.program import ROOT

TREE = ROOT / "build" / "package"


@functools.cache
def site():
    """A folder that is laid out as the wheel is."""
    holder = tempfile.TemporaryDirectory()
    package = Path(holder.name, "ingot")
    package.mkdir()
    for path in [*(ROOT / "python" / "ingot").glob("*.py"), TREE / "lib", TREE / "bin"]:
        (package / path.name).symlink_to(path)
    return holder


def import_ingot():
    sys.path.insert(0, site().name)
    return importlib.import_module("ingot")


def example(page, language):
    return (ROOT / "docs" / page).read_text().split(f"```{language}\n")[1].split("```")[0]
