"""Runs the built `ingot` program as a user would."""

import json
import os
import resource
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("INGOT_PROGRAM", ROOT / "build" / "bin" / "ingot"))
# Only the commands that need it get lavapipe, since merely finding it takes time and memory.
LAVAPIPE = dict(setting.split("=", 1) for setting in shlex.split(os.environ.get("INGOT_LAVAPIPE", "")))


def cap():
    """As `preexec_fn`: a gibibyte, and processor time that no machine's load can use up."""
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def attempt(*arguments, env=None, stdin=None, timeout=600, **options):
    command = [PROGRAM, *map(str, arguments)]
    environment = {**os.environ, **(LAVAPIPE if {"webgpu", "devices"} & set(command) else {}), **(env or {})}
    return subprocess.run(command, input=stdin or b"", capture_output=True, env=environment, timeout=timeout, **options)


def ingot(*arguments, **options):
    """The standard output of a command that must succeed."""
    result = attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout.decode()


def ingot_json(*arguments, **options):
    return json.loads(ingot(*arguments, **options))


def refusal(*arguments, **options):
    """The message of a command that must exit with an error, and not crash."""
    result = attempt(*arguments, **options)
    message = result.stderr.decode(errors="replace")
    assert result.returncode in (1, 2), f"exit code {result.returncode}: {message}"
    return message
