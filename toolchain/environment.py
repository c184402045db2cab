"""Creates Ingot's pinned conda-forge environments, so that users need no conda.

    environment.py install NAME   installs NAME.lock if needed, and prints its folder
    environment.py lock NAME      solves NAME.txt again, and rewrites NAME.lock

Environments live in the user's cache, keyed by their pins, and serve every checkout.
"""

from __future__ import annotations

import argparse
import asyncio
import fcntl
import hashlib
import importlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RATTLER = "py-rattler==0.30.0"
OLDEST_PYTHON = (3, 10)  # that it supports
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("INGOT_TOOLCHAIN_HOME") or CACHE / "ingot" / "toolchain")


def read_list(path: Path) -> list[str]:
    lines = (line.split("#")[0].strip() for line in path.read_text().splitlines())
    return [line for line in lines if line]


def pip(python: Path | str, action: str, *arguments: str) -> None:
    command = [str(python), "-m", "pip", action, "--quiet", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True, stdout=sys.stderr, env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore"})


def unpack_sources(pins: Path, folder: Path) -> None:
    stamp = folder / pins.name
    if stamp.exists() and read_list(stamp) == read_list(pins):
        return
    shutil.rmtree(folder, ignore_errors=True)
    names = ",".join(pin.split("==")[0] for pin in read_list(pins))
    pip(sys.executable, "download", "--no-deps", "--no-binary", names, "-r", str(pins), "--dest", str(folder))
    for archive in folder.glob("*.tar.gz"):
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    shutil.copyfile(pins, stamp)


def import_rattler() -> Any:
    folder = HOME / RATTLER.replace("==", "-")
    if not folder.exists():
        pip(sys.executable, "install", "--target", str(folder), RATTLER)
    sys.path.insert(0, str(folder))
    return importlib.import_module("rattler")


def solve(specs: list[str]) -> Any:
    rattler = import_rattler()
    # A fixed glibc, and no GPU, give every machine the same solution.
    version, build = rattler.Version("2.28"), rattler.BuildString("0")
    glibc = rattler.GenericVirtualPackage(rattler.PackageName("__glibc"), version, build)
    system = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    others = [package for package in system if package.name.normalized not in ("__glibc", "__cuda")]
    return asyncio.run(rattler.solve(["conda-forge"], specs, virtual_packages=[glibc, *others]))


def lock(name: str) -> None:
    records = solve(read_list(HERE / f"{name}.txt"))
    pins = sorted(f"{record.name.normalized} =={record.version} {record.build}" for record in records)
    header = f"# Written by `make lock` from {name}.txt."
    (HERE / f"{name}.lock").write_text("\n".join([header, *pins, ""]))


def install(name: str) -> Path:
    pins = read_list(HERE / f"{name}.lock")
    prefix = HOME / f"{name}-{hashlib.sha256(' '.join(pins).encode()).hexdigest()[:10]}"
    installed = prefix / ".installed"
    wheel_list = HERE / f"{name}-pip.txt"
    wheels = read_list(wheel_list) if wheel_list.exists() else []
    if not installed.exists():
        print(f"Installing the {name} environment in {prefix}", file=sys.stderr)
        records = solve(pins)
        asyncio.run(import_rattler().install(records, target_prefix=prefix, show_progress=sys.stderr.isatty()))
        installed.touch()
    if not set(wheels) <= set(installed.read_text().split()):
        pip(prefix / "bin" / "python", "install", *wheels)
        installed.write_text("\n".join(wheels))
    if (sources := HERE / f"{name}-sources.txt").exists():
        unpack_sources(sources, prefix / "sources")
    return prefix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["install", "lock"])
    parser.add_argument("name", choices=sorted(path.stem for path in HERE.glob("*.txt") if "-" not in path.stem))
    arguments = parser.parse_args()
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("The pinned toolchain is for x86-64 Linux. Elsewhere, build with CMake: see docs/building.md.")
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Setting up needs Python 3.10 or later, and python3 is {platform.python_version()}.")
    HOME.mkdir(parents=True, exist_ok=True)
    with open(HOME / f".{arguments.name}.guard", "w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if arguments.action == "lock":
            lock(arguments.name)
        else:
            print(install(arguments.name))


if __name__ == "__main__":
    main()
