"""Public models and test files, which stay outside the repository. A test that lacks one skips."""

import functools
import os
from pathlib import Path

import pytest

from support.program import ROOT

TRUTH = Path(os.environ.get("INGOT_TRUTH", ROOT.parent / "shared" / "truth"))
TEXT_FILES = ("*.json", "*.jinja", "*.model", "*.txt")


def truth(name):
    path = TRUTH / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder of public test data (INGOT_TRUTH)")
    return path


@functools.cache
def hub_model(name, weights=True):
    """The folder of a model from Hugging Face."""
    from huggingface_hub import snapshot_download

    patterns = [*TEXT_FILES, *(["model*.safetensors"] if weights else [])]
    try:
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["onnx/*", "runs/*"]))
    except Exception as error:
        pytest.skip(f"cannot download {name}: {error}")
