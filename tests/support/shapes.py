"""GGUF files of random weights, from bench/shape_model.py."""

import importlib.util
import os
import sys
from unittest import mock

from support.program import ROOT

spec = importlib.util.spec_from_file_location("shape_model", ROOT / "bench" / "shape_model.py")
shape_model = sys.modules["shape_model"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(shape_model)


def tiny_gguf(path, mix="q8_0"):
    shape = shape_model.Shape("llama", 256, 1, 2, 1, 128, 256, 1024)
    shape_model.write(path, shape, mix, shape_model.placeholder_tokenizer(shape))
    return path


def hollow_gguf(path, name):
    """Of a published shape at q4_k_m, with a hole in place of the weights."""
    shape = shape_model.SHAPES[name]
    with mock.patch.object(shape_model, "data", lambda *_: []):
        shape_model.write(path, shape, "q4_k_m", shape_model.placeholder_tokenizer(shape))
    size = sum(shape_model.byte_count(dims, kind) for _, dims, kind in shape_model.tensors(shape, "q4_k_m"))
    os.truncate(path, path.stat().st_size + size)
    return path
