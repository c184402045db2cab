"""Reading files that the `gguf` and `safetensors` packages wrote, and refusing those that are damaged."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.gguf_models import finish_gguf
from support.program import ingot, refusal

Type = gguf.GGMLQuantizationType
WIDTH, VOCABULARY = 256, 8
MATRICES = [f"blk.0.{name}" for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")]
# Where a block keeps its f16 scales. All its other bytes may take any value.
SCALE_OFFSETS = {Type.Q8_0: [0], Type.Q4_0: [0], Type.Q5_0: [0], Type.Q4_K: [0, 2], Type.Q5_K: [0, 2], Type.Q6_K: [208]}
SCALE_OFFSETS |= {Type.Q4_1: [0, 2], Type.Q5_1: [0, 2], Type.Q2_K: [80, 82], Type.Q3_K: [108]}
SCALE_OFFSETS |= {kind: [0] for kind in Type if kind.name.startswith("IQ")}
SCALE_OFFSETS |= {Type.TQ1_0: [52], Type.TQ2_0: [64], Type.IQ1_M: [], Type.NVFP4: []}


def random_matrix(random, rows, kind):
    if kind in (Type.F32, Type.F16, Type.BF16, Type.MXFP4):
        return gguf.quantize(random.normal(0, 0.1, (rows, WIDTH)).astype(np.float32), kind)
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * WIDTH // values, size), dtype=np.uint8)
    for offset in SCALE_OFFSETS.get(kind, []):
        blocks[:, offset : offset + 2] = random.normal(0, 1e-4, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    if kind == Type.IQ1_M:
        blocks[:, 55] &= 0x9F  # the top of its scale's exponent
    if kind == Type.NVFP4:
        blocks[:, :4] &= 0x1F
    return blocks.reshape(rows, -1)


def write_llama(path, kind=Type.F32, dequantised=False, alignment=None, **options):
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    sizes = {"context_length": 16, "embedding_length": WIDTH, "feed_forward_length": WIDTH, "vocab_size": VOCABULARY}
    for key, value in {**sizes, "block_count": 1, "attention.head_count": 4}.items():
        writer.add_uint32(f"llama.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ("token_embd", *MATRICES):
        stored = random_matrix(random, VOCABULARY if name == "token_embd" else WIDTH, kind)
        if dequantised:
            writer.add_tensor(f"{name}.weight", gguf.dequantize(stored, kind))
        else:
            writer.add_tensor(f"{name}.weight", stored, raw_dtype=kind)
    finish_gguf(writer)
    return path


@pytest.fixture
def logits(tmp_path):
    def run(model):
        ingot("logits", model, "--device", "reference", "--tokens", "1,7,3", "--out", tmp_path / "logits.npy")
        values = np.load(tmp_path / "logits.npy")
        assert values.std() > 0
        return values.tolist()

    return run


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16, Type.MXFP4, *SCALE_OFFSETS], ids=lambda kind: kind.name)
def test_types_decode_to_the_values_of_the_gguf_package(tmp_path, logits, kind):
    stored = write_llama(tmp_path / "stored.gguf", kind)
    assert logits(stored) == logits(write_llama(tmp_path / "floats.gguf", kind, dequantised=True))


def test_alignment_and_splitting_change_nothing(tmp_path, logits):
    wanted = logits(write_llama(tmp_path / "whole.gguf"))
    assert logits(write_llama(tmp_path / "aligned.gguf", alignment=4096)) == wanted
    (tmp_path / "split").mkdir()
    write_llama(tmp_path / "split" / "m.gguf", split_max_tensors=6, small_first_shard=True)
    first, second, third = sorted((tmp_path / "split").iterdir())
    assert logits(first) == logits(third) == logits(tmp_path / "split") == wanted
    second.unlink()
    assert f"shard 2 of 3 is missing: {second}" in refusal("inspect", first)


def test_a_gguf_that_cannot_be_used_says_why(tmp_path):
    path = tmp_path / "model.gguf"
    assert "big-endian" in refusal("inspect", write_llama(path, endianess=gguf.GGUFEndian.BIG))
    assert "Q8_K" in refusal("inspect", write_llama(path, Type.Q8_K))
    whole = write_llama(path).read_bytes()
    for data, cause in [
        (whole[:-1], "truncated"),
        (whole[:100], "truncated"),
        (b"<html>", "not a GGUF"),
        (b"GGUF\1\0\0\0" + whole[8:], "version 1"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ]:
        path.write_bytes(data)
        assert cause in refusal("inspect", path)


def test_a_folder_that_cannot_be_used_says_why(tmp_path):
    assert "no weights" in refusal("inspect", tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"PK\3\4")
    assert "pickle" in refusal("inspect", tmp_path)
    one, two = (tmp_path / f"model-0000{shard}-of-00002.safetensors" for shard in (1, 2))
    save_file({"a": np.ones(4, np.float32)}, one)
    assert "no model.safetensors.index.json" in refusal("inspect", tmp_path)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": one.name, "b": two.name}}))
    assert f"missing: {two}" in refusal("inspect", one)
    two.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in refusal("inspect", tmp_path)
    two.write_bytes(one.read_bytes())
    assert "lacks the tensor b" in refusal("inspect", tmp_path)
    save_file({"b": np.ones(4, bool)}, two)
    assert "no config.json" in refusal("inspect", tmp_path)
    two.write_bytes(two.read_bytes()[:-1])
    assert "truncated" in refusal("inspect", tmp_path)
