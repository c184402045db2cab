"""llama.cpp as an oracle for the GGUF format. It runs in a process of its own, since it aborts on what it dislikes."""

import ctypes
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def tool(name):
    import pytest

    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run(*command):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-3000:]


def quantize(source, target, kind, *options):
    run(tool("llama-quantize"), *options, source, target, kind, 2)
    return target


def llama_cpp_logits(path, tokens, chunk=None):
    """From chunks of 32 tokens on, this build multiplies with BLAS, and so does not round a product's input."""
    return llama_cpp_pooled(path, tokens, 0, chunk)


def llama_cpp_pooled(path, tokens, width, chunk=None):
    """The first `width` values of an embedder's or a reranker's result; for 0, the logits at every position."""
    library = Path(tool("llama-quantize")).parents[1] / "lib" / "libllama.so"
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        run(sys.executable, "-P", __file__, library, path, out, width, chunk or len(tokens), *tokens)
        return np.load(out)


class Parameters(ctypes.Structure):
    """Room for either of llama.h's parameter structures. A context's begins with n_ctx, n_batch and n_ubatch."""

    _fields_ = [("words", ctypes.c_uint32 * 128)]


class Batch(ctypes.Structure):
    _fields_ = [
        ("count", ctypes.c_int32),
        *[(name, ctypes.c_void_p) for name in ("tokens", "embeddings", "positions", "counts", "sequences", "wanted")],
    ]


def write_outputs(library, path, out, pooled_width, chunk, *tokens):
    llama = ctypes.CDLL(library)

    def call(name, result, *arguments):
        function = getattr(llama, name)
        function.restype = result
        value = function(*arguments)
        return ctypes.c_void_p(value or sys.exit(f"{name} failed")) if result is ctypes.c_void_p else value

    call("ggml_backend_load_all", None)
    defaults = call("llama_model_default_params", Parameters)
    model = call("llama_model_load_from_file", ctypes.c_void_p, path.encode(), defaults)
    settings = call("llama_context_default_params", Parameters)
    settings.words[0:3] = len(tokens), len(tokens), chunk
    context = call("llama_init_from_model", ctypes.c_void_p, model, settings)
    call("llama_set_n_threads", None, context, 1, 1)
    call("llama_set_embeddings", None, context, pooled_width > 0)
    ids, wanted = np.array(tokens, np.int32), np.ones(len(tokens), np.int8)
    batch = Batch(count=len(ids), tokens=ids.ctypes.data, wanted=wanted.ctypes.data)
    assert call("llama_decode", ctypes.c_int32, context, batch) == 0
    if pooled_width > 0:
        pooled = call("llama_get_embeddings_seq", ctypes.POINTER(ctypes.c_float), context, 0)
        return np.save(out, np.ctypeslib.as_array(pooled, (pooled_width,)))
    width = call("llama_vocab_n_tokens", ctypes.c_int32, call("llama_model_get_vocab", ctypes.c_void_p, model))
    logits = call("llama_get_logits", ctypes.POINTER(ctypes.c_float), context)
    np.save(out, np.ctypeslib.as_array(logits, (len(ids), width)))


if __name__ == "__main__":
    write_outputs(*sys.argv[1:4], *map(int, sys.argv[4:]))
