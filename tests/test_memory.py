"""Models that do not fit, and caches that outlive a process."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support.families import case_model
from support.keramos import Interpreter, write_model
from support.logits import ingot_logits
from support.program import PROGRAM, ROOT, attempt, ingot_json, refusal
from support.public_data import truth
from support.seeded_models import TOKENS, byte_tokenizer, edit_config, edit_tensors
from support.servers import serve

CPU = ("--device", "cpu", "--threads", 2)


@pytest.fixture(scope="module", params=[("qwen3-0.6b", 10), ("qwen3-30b-a3b", 1)], ids=["dense", "experts"])
def shape(request, tmp_path_factory):
    name, layers = request.param
    path = tmp_path_factory.mktemp("shape") / "model.gguf"
    script = ROOT / "bench" / "shape_model.py"
    subprocess.run([sys.executable, script, name, "q4_k_m", path, "--layers", str(layers)], check=True)
    yield path
    path.unlink()


def test_half_the_file_is_memory_enough_for_the_same_logits(shape):
    half = shape.stat().st_size // 2
    capped, tokens = ("--memory", f"{half / 1e6}MB"), [5, 77, 1234, 9]
    assert np.array_equal(ingot_logits(shape, tokens, "cpu"), ingot_logits(shape, tokens, "cpu", *capped, "--chunk", 3))
    result = attempt("bench", shape, *CPU, *capped, "--prompt", 16, "--generate", 2, "--repeats", 1, "--json")
    assert b"read from the file" in result.stderr
    assert int(result.stdout.split(b'"peak_memory_bytes":')[1].strip(b"}\n")) < half


def test_inspect_predicts_the_peak(shape):
    options = [*CPU, "--context", 130, "--json"]
    predicted = ingot_json("inspect", shape, *options)["peak_memory_bytes"]
    work = ["--prompt", 128, "--generate", 0, "--repeats", 1]
    assert ingot_json("bench", shape, *options, *work)["peak_memory_bytes"] == pytest.approx(predicted, rel=0.1)


def test_inspect_sizes_a_machine_that_is_not_here(shape):
    large = ingot_json("inspect", shape, "--device", "cuda", "--memory", "80GB", "--bandwidth", 1000, "--json")
    assert large["host_memory_bytes"] == large["unloaded_bytes"] == 0
    assert large["decode_tokens_per_second"] == pytest.approx(1e12 / large["token_bytes"])
    assert "--disk-bandwidth" in refusal("inspect", shape, *CPU, "--memory", "100MB", "--bandwidth", 50)
    assert "--device cpu" in refusal("inspect", shape, "--device", "cuda", "--memory", "100MB")


@pytest.fixture(params=["qwen3", "gemma3", "qwen35"])
def model(request, tmp_path):
    case_model(request.param).save_pretrained(tmp_path / "model")
    byte_tokenizer().save(str(tmp_path / "model" / "tokenizer.json"))
    return tmp_path / "model"


def continuation(model, *options):
    text = "".join(np.random.default_rng(0).choice(list("abcdefgh "), 480))
    return ["run", model, *CPU, "--raw", "-p", text, "-n", 8, "--seed", 1, "--json", *options]


def test_a_cache_folder_serves_the_next_process_and_no_other_weights(model, tmp_path):
    command = continuation(model, "--cache-folder", tmp_path / "cache")
    cold, warm = ingot_json(*command), ingot_json(*command)
    assert (cold["cached_tokens"], warm["cached_tokens"], warm["tokens"]) == (0, 448, cold["tokens"])
    assert ingot_json(*command, "--kv", "q8")["cached_tokens"] == 0
    edit_tensors(model, lambda tensors: next(value for value in tensors.values() if value.dim() == 2)[0].add_(1))
    assert ingot_json(*command)["cached_tokens"] == 0


@pytest.mark.parametrize("model", ["qwen3"], indirect=True)
def test_a_cache_folder_sees_the_config_beside_a_named_file_and_refuses_a_pipe(model, tmp_path):
    command = continuation(model / "model.safetensors", "--cache-folder", tmp_path / "cache")
    assert [ingot_json(*command)["cached_tokens"] for _ in range(2)] == [0, 448]
    edit_config(model, rms_norm_eps=0.5)
    assert ingot_json(*command)["cached_tokens"] == 0
    document = (ROOT / "models" / "qwen3.model").read_bytes()
    assert "not a file" in refusal(*command, "--architecture", "/dev/stdin", stdin=document)


def test_a_cache_folder_sees_the_keramos_document_beside_a_gguf(tmp_path):
    document = json.loads(truth("keramos/examples/pk_state.ir.json").read_text())
    document["model"]["ctx"] = document["block"]["state"][0]["max_len"] = 512
    interpreter = Interpreter(document)
    interpreter.run([4, 5])
    path = write_model(tmp_path / "model.gguf", document, interpreter.tensors, embedded=False)
    command = continuation(path, "--cache-folder", tmp_path / "cache")
    for eps in (1e-5, 3.0):
        document["block"]["nodes"][0]["eps"] = eps
        (tmp_path / "model.ir.json").write_text(json.dumps(document))
        assert [ingot_json(*command)["cached_tokens"] for _ in range(2)] == [0, 448]


@pytest.mark.parametrize("model", ["qwen3"], indirect=True)
def test_a_cache_folder_that_is_deleted_under_a_server_fills_again(model, tmp_path):
    with serve(model, *CPU, "--cache-folder", tmp_path / "cache") as server:
        shutil.rmtree(tmp_path / "cache")
        server.post("/v1/completions", prompt=TOKENS, max_tokens=1)
    assert len(list(tmp_path.glob("cache/*/*.block"))) == 2


@pytest.mark.parametrize("model", ["qwen35"], indirect=True)
def test_a_kill_during_a_write_loses_only_that_entry(model, tmp_path):
    expected = ingot_json(*continuation(model))["tokens"]
    for trial in range(50):
        folder = tmp_path / str(trial)
        command = continuation(model, "--cache-folder", folder)
        with subprocess.Popen([PROGRAM, *map(str, command)], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not (list(folder.glob("*/*.block")) and list(folder.glob("*/*.partial"))):
                time.sleep(0)
            process.send_signal(signal.SIGKILL)
        if list(folder.glob("*/*.partial")):
            break
    else:
        pytest.skip("this disk is too quick to catch in a write")
    whole = {path: os.stat(path).st_ino for path in folder.glob("*/*.block")}
    assert whole and ingot_json(*command)["tokens"] == expected
    assert {path: os.stat(path).st_ino for path in whole} == whole, "none had to be written again"
    assert ingot_json(*command)["cached_tokens"] == 448


@pytest.mark.parametrize("model", ["qwen3"], indirect=True)
def test_a_cache_folder_that_cannot_be_made_is_refused(model):
    assert "cannot make the cache folder" in refusal(*continuation(model, "--cache-folder", model / "config.json"))
