"""MLX, FP8, trellis, DWQ and RDRR weights give the logits of the values that their formats define."""

import hashlib
import itertools
import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support.families import case_model, saved_case
from support.logits import assert_same_logits, ingot_logits, transformers_logits
from support.program import ingot, ingot_json, refusal
from support.public_data import truth
from support.seeded_models import TOKENS, byte_tokenizer, edit_config, edit_tensors, seeded_model

RANDOM = np.random.default_rng(0)
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def words(bits):
    """Rows of bits, the lowest first, as U32."""
    return torch.tensor(np.packbits(bits.reshape(len(bits), -1), axis=1, bitorder="little").view(np.uint32))


def stream(codes, bits):
    return words(codes[..., None] >> np.arange(bits) & 1)


def affine(shape, bits, group, dtype=torch.float16):
    codes = RANDOM.integers(0, 2**bits, shape)
    scales = torch.tensor(RANDOM.uniform(-0.3, 0.3, (shape[0], shape[1] // group)) / 2**bits).to(dtype)
    biases = -scales * (2**bits / 2.1)
    values = scales.float().repeat_interleave(group, 1) * torch.tensor(codes) + biases.float().repeat_interleave(
        group, 1
    )
    return (
        {"weight": stream(codes, bits), "scales": scales, "biases": biases},
        values,
        {"bits": bits, "group_size": group},
    )


def float_mode(shape, mode):
    bits, group = {"mxfp4": (4, 32), "mxfp8": (8, 32), "nvfp4": (4, 16)}[mode]
    codes = RANDOM.integers(0, 2**bits, shape) & 0xBF
    scales = torch.tensor(
        RANDOM.integers(*(4, 16) if mode == "nvfp4" else (121, 124), (shape[0], shape[1] // group))
    ).byte()
    levels = torch.tensor(FP4[codes]) if bits == 4 else torch.tensor(codes).byte().view(torch.float8_e4m3fn).float()
    factors = scales.view(torch.float8_e4m3fn).float() if mode == "nvfp4" else 2 ** (scales.float() - 127)
    settings = {"bits": bits, "group_size": group, "mode": mode}
    return {"weight": stream(codes, bits), "scales": scales}, levels * factors.repeat_interleave(group, 1), settings


def trellis_levels(states):
    x = (states * 34038481 + 76625530) % 2**32
    return sum(x >> shift & 255 for shift in (0, 8, 16, 24)) - 510


def trellis(shape, bits, axis, interleaved=False):
    assert trellis_levels(np.array([0, 1, 4095])).tolist() == [-185, -124, 188]
    rows, columns = shape if axis == 1 else shape[::-1]
    rings = RANDOM.integers(0, 2, (rows, columns // 256, 256 * bits))
    windows = ((255 - np.arange(256))[:, None] * bits + np.arange(12)) % (256 * bits)
    levels = trellis_levels(rings[:, :, windows] @ 2 ** np.arange(12)).reshape(rows, columns)
    scales = torch.tensor(RANDOM.uniform(0.03, 0.06, rows)).half()
    values = (torch.tensor(levels) / 147.800537109375 * scales.float()[:, None]).half().float()
    codes = words(rings).reshape(rows, -1, 48).transpose(0, 1).contiguous() if interleaved else words(rings)
    settings = {"mode": "trellis", "bits": bits, "group_size": 256, "trellis": {"L": 12, "code": "1mad", "axis": axis}}
    return {"weight": codes, "scales": scales}, values if axis == 1 else values.T, settings


def wide_llama(**sizes):
    return seeded_model("llama", **{"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4} | sizes)


def check(model, folder, share=0.001):
    expected = transformers_logits(model, TOKENS[:24])
    assert_same_logits(expected, ingot_logits(folder, TOKENS[:24], "reference"), share)
    return expected


def test_mlx_modules_each_have_their_own_settings(tmp_path):
    model = wide_llama()
    model.save_pretrained(tmp_path)
    floats = (torch.float16, torch.bfloat16, torch.float32)
    makers = [(affine, bits, 32 << i % 3, floats[i % 3]) for i, bits in enumerate([4, 2, 3, 5, 6, 8, 4, 8])]
    makers += [(float_mode, mode) for mode in ("mxfp4", "mxfp8", "nvfp4")]
    modules = [(name, module) for name, module in model.named_modules() if name.endswith(("_proj", "embed_tokens"))]
    config, changed = {"bits": 4, "group_size": 32, modules[-1][0]: False}, {}
    for (name, module), (make, *arguments) in zip(modules, makers, strict=False):
        tensors, module.weight.data, settings = make(module.weight.shape, *arguments)
        changed |= {f"{name}.{part}": tensor for part, tensor in tensors.items()}
        config |= {name: settings} if name != modules[0][0] else {}
    edit_tensors(tmp_path, lambda tensors: tensors | changed)
    edit_config(tmp_path, quantization=config, quantization_config=config)
    expected = check(model, tmp_path)
    assert np.abs(ingot_logits(tmp_path, TOKENS[:24], "cpu") - expected).mean() < 0.02 * expected.std()
    ingot("convert", tmp_path, tmp_path / "model.gguf", "--type", "f32")
    check(model, tmp_path / "model.gguf")
    edit_config(tmp_path, quantization=config | {"bits": 3})
    assert "embed_tokens.weight is U32 of shape [320, 32], but U32 of [320, 24]" in refusal("inspect", tmp_path)


def test_the_trellis_of_mlx_bun_decodes_along_either_axis(tmp_path):
    model = wide_llama(hidden_size=1024, num_hidden_layers=1, head_dim=16)
    model.save_pretrained(tmp_path)
    config, changed = {"bits": 4, "group_size": 64}, {}
    for name, arguments in [("gate_proj", (2, 1)), ("up_proj", (4, 0)), ("down_proj", (3, 0, True))]:
        module, name = getattr(model.model.layers[0].mlp, name), f"model.layers.0.mlp.{name}"
        tensors, module.weight.data, config[name] = trellis(module.weight.shape, *arguments)
        changed |= {f"{name}.{part}": tensor for part, tensor in tensors.items()}
    edit_tensors(tmp_path, lambda tensors: tensors | changed)
    edit_config(tmp_path, quantization=config)
    check(model, tmp_path)


@pytest.mark.parametrize("block", [[64, 64], "row", "tensor"], ids=str)
def test_fp8_scales_serve_a_block_a_row_or_the_tensor(block, tmp_path):
    model, changed = case_model("llama"), {}
    model.save_pretrained(tmp_path)
    for name, module in model.named_modules():
        if not name.endswith("_proj"):
            continue
        rows, columns = module.weight.shape
        down, across = {"row": (1, columns), "tensor": (rows, columns)}.get(str(block), block)
        scales = torch.rand(-(-rows // down), -(-columns // across)) * 0.002 + 0.002
        spread = scales.repeat_interleave(down, 0).repeat_interleave(across, 1)[:rows, :columns]
        codes = (module.weight.data / spread).to(torch.float8_e5m2 if "up" in name else torch.float8_e4m3fn)
        module.weight.data = (codes.float() * spread).half().float()
        suffix = "weight_scale" if isinstance(block, str) else "weight_scale_inv"
        changed |= {f"{name}.weight": codes, f"{name}.{suffix}": scales, f"{name}.input_scale": torch.ones(1)}
    edit_tensors(tmp_path, lambda tensors: tensors | changed)
    by_block = {"quant_method": "fp8", "weight_block_size": block}
    plain = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    edit_config(tmp_path, quantization_config=plain if isinstance(block, str) else by_block)
    check(model, tmp_path)


def test_a_dwq_overlay_replaces_matrices_and_experts(tmp_path):
    model, path = case_model("qwen3moe"), tmp_path / "model.gguf"
    ingot("convert", saved_case("qwen3moe")[0], path, "--type", "f32")
    layer, tensors = model.model.layers[1], {}
    targets = {"output": model.lm_head.weight.data, "blk.1.attn_output": layer.self_attn.o_proj.weight.data}
    targets |= {f"blk.1.ffn_gate_up.{e}": weight for e, weight in enumerate(layer.mlp.experts.gate_up_proj.data)}
    for stem, weight in targets.items():
        parts, weight[:], _ = affine(weight.shape, 5, 32)
        tensors |= {f"{stem}.{part}": tensor for part, tensor in parts.items()}
    overlay, metadata = tmp_path / "dwq.safetensors", {"format": "mlx-affine-dwq-v1", "bits": "5"}
    save_file(tensors, overlay, metadata)
    assert_same_logits(
        transformers_logits(model, TOKENS), ingot_logits(path, TOKENS, "reference", "--overlay", overlay)
    )
    save_file({name: tensor for name, tensor in tensors.items() if ".3." not in name}, overlay, metadata)
    assert "lacks expert 3" in refusal("inspect", path, "--overlay", overlay)


@pytest.mark.parametrize(
    ("case", "settings"),
    [
        ("llama", {"q_bits": 3}),
        ("gpt2", {"q_mode": "mxfp4"}),
        ("mixtral", {"q_mode": "nvfp4"}),
        ("qwen2-yarn", {"q_mode": "mxfp8"}),
    ],
)
def test_a_model_that_mlx_lm_quantised_gives_its_logits(case, settings, tmp_path):
    utils = pytest.importorskip("mlx_lm.utils", reason="mlx-lm is not installed")
    import mlx.core as mx

    source = shutil.copytree(saved_case(case)[0], tmp_path / "source")
    config = json.loads((source / "config.json").read_text())
    rope = config.get("rope_parameters") or {}
    scaling = rope if rope.get("rope_type") == "yarn" else None
    edit_config(source, rope_theta=rope.get("rope_theta"), rope_scaling=scaling, n_ctx=512, head_dim=16)
    edit_tensors(source, lambda tensors: {name.removeprefix("transformer."): t for name, t in tensors.items()})
    model, config = utils.load_model(source)
    mode = settings.get("q_mode", "affine")
    model, config = utils.quantize_model(model, config, 16 if mode == "nvfp4" else 32, settings.get("q_bits"), mode)
    utils.save_model(tmp_path / "mlx", model)
    utils.save_config(config, tmp_path / "mlx" / "config.json")
    assert_same_logits(
        np.array(model(mx.array([TOKENS[:24]]))[0]), ingot_logits(tmp_path / "mlx", TOKENS[:24], "reference")
    )


def q4_k(rows, columns):
    """Random blocks, as many as hold the rows, and their values."""
    blocks = RANDOM.integers(0, 256, (rows * -(-columns // 256), 144), dtype=np.uint8)
    blocks[:, :4] = np.array([3e-4, 2.2e-3], np.float16).view(np.uint8)
    values = gguf.dequantize(blocks.reshape(rows, -1), gguf.GGMLQuantizationType.Q4_K)[:, :columns]
    return blocks.tobytes(), torch.tensor(values)


def rdrr_tensor(name, weight):
    """The bytes and the entry, with `weight` changed to what they hold."""
    entry = {"shape": list(weight.shape), "dtype": "Q4_K_M", "layout": "row"}
    if name.endswith(("q_proj.weight", "down_proj.weight")):
        data, weight[:] = q4_k(*weight.shape)
    elif name.endswith("up_proj.weight"):
        data, values = q4_k(*weight.T.shape)
        weight[:], entry["layout"] = values.T.half(), "col"
    elif name.endswith("gate_proj.weight"):
        data, values = q4_k(1, weight.numel())
        weight[:] = values.reshape(weight.shape).half()
    else:
        data, entry = weight.numpy().tobytes(), {"shape": list(weight.shape), "dtype": "F32"}
    return data, entry


def write_rdrr(folder, model, manifest, prefix="model."):
    shard_bytes, data, config = 100_003, b"", model.config
    manifest |= {"tensors": {}, "shards": [], "hashAlgorithm": "sha256"}
    for name, weight in model.named_parameters():
        stored, entry = rdrr_tensor(name, weight.data)
        start, end = len(data), len(data := data + stored)
        cuts = [start, *range((start // shard_bytes + 1) * shard_bytes, end, shard_bytes), end]
        spans = [
            {"shardIndex": a // shard_bytes, "offset": a % shard_bytes, "size": b - a}
            for a, b in itertools.pairwise(cuts)
        ]
        place = {"spans": spans} if len(spans) > 1 else {"shard": start // shard_bytes, "offset": start % shard_bytes}
        manifest["tensors"][name.replace("model.", prefix, 1)] = entry | place | {"size": len(stored)}
    for index, at in enumerate(range(0, len(data), shard_bytes)):
        (folder / (name := f"shard_{index:05}.bin")).write_bytes(shard := data[at : at + shard_bytes])
        manifest["shards"].append(
            {"index": index, "filename": name, "size": len(shard), "hash": hashlib.sha256(shard).hexdigest()}
        )
    manifest["architecture"] |= {
        "numLayers": config.num_hidden_layers,
        "hiddenSize": 96,
        "intermediateSize": 256,
        "headDim": 32,
    }
    manifest["architecture"] |= {"numAttentionHeads": 6, "numKeyValueHeads": 2, "vocabSize": 320}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    byte_tokenizer().save(str(folder / "tokenizer.json"))


def real_manifest(name):
    return json.loads(truth(f"rdrr/{name}/manifest.json").read_text())


def small_gemma(folder, name="v1/gemma-3-1b-it-q4k-ehf16-af32"):
    settings = {"head_dim": 32, "sliding_window": 8, "query_pre_attn_scalar": 20, "num_hidden_layers": 7}
    model, manifest = seeded_model("gemma3_text", intermediate_size=256, **settings), real_manifest(name)
    manifest["inference"]["attention"] |= {"slidingWindow": 8, "queryPreAttnScalar": 20}
    write_rdrr(folder, model, manifest)
    return model, manifest


@pytest.mark.parametrize("name", ["v0/gemma-3-270m-it-wq4k-ef16-hf16", "v1/gemma-3-1b-it-q4k-ehf16-af32"])
def test_rdrr_gemma_has_spans_and_q4_k_by_row_by_column_and_flat(name, tmp_path):
    check(small_gemma(tmp_path, name)[0], tmp_path)
    chat = {
        "messages": [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}],
        "add_generation_prompt": True,
    }
    (tmp_path / "chat.json").write_text(json.dumps(chat))
    prompt = ingot("template", tmp_path, "--request", tmp_path / "chat.json")
    assert prompt == "<bos><start_of_turn>user\nS\n\nU<end_of_turn>\n<start_of_turn>model\n"


def test_rdrr_qwen35_runs_and_converts(tmp_path):
    sizes = {
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    }
    rope = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]}
    sizes |= {"head_dim": 32, "num_hidden_layers": 4, "intermediate_size": 256, "tie_word_embeddings": True}
    model, manifest = (
        seeded_model("qwen3_5_text", rope_parameters=rope, **sizes),
        real_manifest("v1/qwen-3-5-0-8b-q4k-ehaf16"),
    )
    manifest["architecture"] |= {"linearNumKeyHeads": 2, "linearKeyHeadDim": 16}
    manifest["inference"]["attention"]["queryPreAttnScalar"] = 32
    manifest |= {"draftModel": {"numTokens": 4}, "eos_token_id": 256}
    write_rdrr(tmp_path, model, manifest, "model.language_model.")
    check(model, tmp_path)
    ingot("convert", tmp_path, tmp_path / "out.bin", "--type", "f32")
    check(model, tmp_path / "out.bin")
    assert len(ingot_json("run", tmp_path, "-p", "Hello", "-n", 3, "--json", "--temperature", 0)["tokens"]) == 3


def test_rdrr_checks_hashes_and_settings(tmp_path):
    _, manifest = small_gemma(tmp_path)

    def changed(section, **changes):
        (tmp_path / "manifest.json").write_text(json.dumps(manifest | {section: manifest[section] | changes}))
        return tmp_path

    for section, key, value in [
        ("rope", "ropeScalingType", "yarn"),
        ("ffn", "swigluLimit", 7),
        ("attention", "novel", 1),
    ]:
        assert key in refusal(
            "inspect", changed("inference", **{section: manifest["inference"][section] | {key: value}})
        )
    assert "square root" in refusal("inspect", changed("architecture", headDim=400))
    # Doppler's own code gives these for the bytes 0, 1, ... 250, 0, 1, ...
    for size, digest in {
        0: "fda1200e7626ed65703a9c8eb28987d8142bf29fcf7cf582e0c44cc7ad8a8ea8",
        5000: "50e05dabcded754fc3d7c842e079ea8455d693a99535cb82a3ca245517ba6033",
        1024: "720a04b59cf6a8b148ca1f6ef8a3b2168077f2baf111197742bc6b17e2dbc694",
        2500001: "aa991d37af5d49bdf32798428ca2a4b8195923ad4b662583a7c375e17814da11",
    }.items():
        (tmp_path / (name := f"extra{size}.bin")).write_bytes((np.arange(size) % 251).astype(np.uint8).tobytes())
        manifest["shards"].append({"fileName": name, "size": size, "blake3": digest, "hashAlgorithm": "blake3"})
    ingot("inspect", changed("inference"))
    for name in ("extra5000.bin", "shard_00002.bin"):
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        assert f"{name} is damaged" in refusal("inspect", tmp_path)
        (tmp_path / name).write_bytes(data)
