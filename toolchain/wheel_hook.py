"""Has `make` build what the wheel holds beside its Python, so that `pip install` needs no compiler of the user's."""

import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install would lack the library: leave out -e")
        # These are how pip hides itself from a build, and setting up the toolchain needs it.
        hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
        visible = {name: value for name, value in os.environ.items() if name not in hiding}
        subprocess.run(["make", "tree"], cwd=self.root, env=visible, check=True)

        tree = Path(self.root, "build", "package")
        libraries = (path for path in tree.glob("lib/*.so*") if not path.is_symlink())
        for path in [tree / "bin" / "ingot", *libraries]:
            build_data["force_include"][str(path)] = f"ingot/{path.relative_to(tree)}"
        build_data["extra_metadata"][str(tree / "share" / "licenses")] = "licenses"
        build_data.update(pure_python=False, tag="py3-none-manylinux_2_28_x86_64")
