"""Receipts, `verify`, `--expect` and the server's fingerprint."""

import hashlib
import json
import random
import shutil

import gguf
import pytest
from support.families import case_model
from support.program import ROOT, ingot, ingot_json, refusal
from support.seeded_models import byte_tokenizer, edit_config, edit_tensors
from support.servers import serve


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    case_model("mixtral").save_pretrained(folder / "source")
    byte_tokenizer().save(str(folder / "source" / "tokenizer.json"))
    ingot("convert", folder / "source", folder / "model.gguf", "--type", "q8_0")
    return folder


@pytest.fixture
def files(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "copy")
    return folder / "source", folder / "model.gguf", folder / "model.gguf.receipt.json"


def failure_with_byte_changed(path, at, model, to=None):
    data = path.read_bytes()
    path.write_bytes(data[:at] + bytes([data[at] ^ 1 if to is None else to]) + data[at + 1 :])
    message = refusal("verify", model, "--threads", 1)
    path.write_bytes(data)
    return message


def test_a_receipt_can_be_checked_without_ingot(files):
    source, model, path = files
    receipt = json.loads(path.read_text())
    link = receipt["format"]
    for entry in [receipt["source"], receipt["recipe"], *receipt["header"], *receipt["tensors"], receipt["file"]]:
        stated = entry.pop("link")
        assert stated == (link := sha256(link.encode() + compact(entry)))
    assert receipt["file"]["sha256"] == sha256(model.read_bytes())
    assert {file["name"]: file["sha256"] for file in receipt["source"]["files"]} == {
        file.name: sha256(file.read_bytes()) for file in source.iterdir()
    }
    entries = {entry["name"]: entry for entry in receipt["tensors"]}
    assert {name: entry["sha256"] for name, entry in entries.items()} == {
        tensor.name: sha256(tensor.data.tobytes()) for tensor in gguf.GGUFReader(model).tensors
    }
    assert entries["blk.1.attn_q.weight"]["sources"] == ["model.layers.1.self_attn.q_proj.weight"]
    assert entries["blk.1.attn_q.weight"]["transforms"] == ["rows reordered", "F32 to Q8_0"]
    assert len(entries["blk.1.ffn_up_exps.weight"]["sources"]) == 4
    assert str(source.parent) not in path.read_text()


def test_verify_says_which_kernels_read_each_tensor(files):
    source, model, _ = files
    report = ingot_json("verify", model, "--source", source, "--json")
    kernels = {tensor["name"]: tensor["kernels"] for tensor in report["tensors"]}
    assert set(kernels) == {tensor.name for tensor in gguf.GGUFReader(model).tensors} and all(kernels.values())
    assert kernels["blk.0.ffn_up_exps.weight"][0].startswith("experts")
    assert report["source"] == "converts to the same bytes"


def test_a_tensor_that_no_kernel_reads_fails(files, tmp_path):
    (tmp_path / "idle.model").write_text("use llama\nlogits = head(embed(model.embed_tokens))\n")
    assert "neither read by a kernel" in refusal("verify", files[1], "--architecture", tmp_path / "idle.model")


def test_a_changed_byte_of_the_file_is_placed(files):
    _, model, _ = files
    reader, chance = gguf.GGUFReader(model), random.Random(0)
    places = {f"tensor {t.name} ": t.data_offset + chance.randrange(t.n_bytes) for t in reader.tensors[::5]}
    for name, field in reader.fields.items():
        place = "preamble" if name.startswith("GGUF.") else f"key {name} "
        places[place] = field.offset + chance.randrange(sum(part.nbytes for part in field.parts))
    last = reader.tensors[-1].field
    end = last.offset + sum(part.nbytes for part in last.parts)
    places["table of tensors"] = end - 1
    assert end < reader.data_offset
    places["padding after the table"] = end
    for place, at in places.items():
        assert place in failure_with_byte_changed(model, at, model)
    model.write_bytes(model.read_bytes() + b"\0")
    assert "bytes, and its receipt says" in refusal("verify", model)


def test_a_changed_byte_of_the_receipt_is_placed(files):
    _, model, receipt = files
    text = receipt.read_bytes()
    for at in [*range(0, 40, 3), *random.Random(0).sample(range(len(text)), 100), len(text) - 1]:
        message = failure_with_byte_changed(receipt, at, model)
        assert receipt.name in message and any(word in message for word in ("line", "chain breaks at", "format", "key"))
    assert "blk.2.attn_v.weight" in failure_with_byte_changed(receipt, text.index(b"layers.2.self_attn.v_proj"), model)
    assert "line 2" in failure_with_byte_changed(receipt, 2, model, ord("\t"))
    receipt.unlink()
    assert "there is no receipt" in refusal("verify", model)


def test_another_source_or_calibration_text_fails(files):
    source, model, _ = files
    ingot("convert", source, model, "--calibrate", ROOT / "LICENSE")
    assert "--calibrate" in refusal("verify", model, "--source", source)
    ingot("verify", model, "--source", source, "--calibrate", ROOT / "LICENSE")
    edit_tensors(source, lambda tensors: tensors["model.norm.weight"].mul_(2))
    assert "model.safetensors is not the file" in refusal("verify", model, "--source", source)
    edit_config(source, rms_norm_eps=0.1)
    assert "config.json is not the file" in refusal("verify", model, "--source", source)


def test_the_receipts_of_hf2q_are_read(files):
    source, model, receipt = files
    data, weights = model.read_bytes(), (source / "model.safetensors").read_bytes()
    listed = {
        "path": "model.safetensors",
        "size": len(weights),
        "sha256": sha256(weights),
        "hf_lfs_sha256": sha256(weights),
    }
    origin = {"bundle_sha256": sha256(f"model.safetensors:{sha256(weights)}\n".encode()), "files": [listed]}
    receipt.write_text(
        json.dumps({"schema_version": 3, "source": origin, "output": {"size": len(data), "sha256": sha256(data)}})
    )
    ingot("verify", model, "--source", source)
    assert "SHA-256" in failure_with_byte_changed(model, len(data) - 1, model)

    lineages = [
        {
            "stored": {
                "tensor_name": t.name,
                "absolute_payload_offset": t.data_offset,
                "payload_bytes": t.n_bytes,
                "payload_sha256": sha256(t.data.tobytes()),
            }
        }
        for t in gguf.GGUFReader(model).tensors
    ]
    container = {"byte_len": len(data), "sha256": sha256(data)}
    lineage = {"schema_version": 1, "gguf_container": container, "tensor_lineages": lineages, "receipt_sha256": ""}
    path = model.with_name("model.gguf.tensor-conversion.json")
    path.write_text(json.dumps(lineage | {"receipt_sha256": sha256(compact(lineage))}, indent=2))
    ingot("verify", model)
    assert "tensor token_embd.weight" in failure_with_byte_changed(model, len(data) - 1, model)
    assert "receipt_sha256" in failure_with_byte_changed(path, path.read_text().index("attn_k"), model)
    edit_config(source, rms_norm_eps=0.1)
    assert "epsilon" in refusal("verify", model, "--source", source)


def test_the_fingerprint_follows_weights_and_plan_and_is_what_expect_and_the_server_use(files):
    source, model, _ = files

    def fingerprint(path, *options):
        return ingot_json("inspect", path, "--fingerprint", "--json", *options)["fingerprint"]

    digest = ingot_json("verify", model, "--json")["fingerprint"]
    assert digest == fingerprint(model, "--threads", 3)
    with serve(model) as server:
        assert server.post("/v1/completions", prompt="a", max_tokens=1)["system_fingerprint"] == digest
    run = ["run", model, "--raw", "-p", "a", "-n", 1, "--expect", digest]
    ingot(*run)
    model.write_bytes(model.read_bytes()[:-1] + b"\x7e")
    assert "but --expect is" in refusal(*run)
    seen = {digest, fingerprint(model), fingerprint(source), fingerprint(source, "--quantize", "q4_0")}
    edit_config(source, num_experts_per_tok=1)
    assert len(seen | {fingerprint(source)}) == 5
