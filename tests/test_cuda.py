"""What the CUDA backend says when it cannot run, and its tuning file. A mock driver stands for most cards."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.logits import require_device
from support.program import ROOT, ingot, ingot_json, refusal

CARD = "Mock Card, 100 processors"
BRIEFLY = ["--prompt=0", "--generate=1", "--repeats=1"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "model.gguf"
    script = ROOT / "bench" / "shape_model.py"
    subprocess.run([sys.executable, script, "qwen3-0.6b", "q4_k_m", path, "--layers=2"], check=True)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def driver_folder(tmp_path_factory):
    """Every function that mock_driver.c does not define does nothing, and succeeds."""
    folder = tmp_path_factory.mktemp("driver")
    install = [sys.executable, ROOT / "toolchain" / "environment.py", "install", "build"]
    tools = Path(subprocess.check_output(install, text=True).strip())
    stubs = """#include <cuda.h>
        #define QUOTE(name) #name
        #define X(name) __asm__(".weak " QUOTE(name) "; .set " QUOTE(name) ", succeed");
        int succeed(void) { return 0; }
        """ + "\n".join(re.findall(r"X\(cu\w+\)", (ROOT / "src/backend/cuda/driver.h").read_text()))
    (folder / "stubs.c").write_text(stubs)
    compiler = shutil.which("cc") or next(tools.glob("bin/*-linux-gnu-gcc"))
    headers = next(tools.glob("targets/*/include/cuda.h")).parent
    sources = [ROOT / "tests/support/mock_driver.c", folder / "stubs.c"]
    subprocess.run([compiler, "-shared", "-fPIC", "-I", headers, *sources, "-o", folder / "libcuda.so.1"], check=True)
    return folder


@pytest.fixture
def card(driver_folder, tmp_path):
    return {"LD_LIBRARY_PATH": str(driver_folder), "MOCK_ARCHITECTURE": "89", "XDG_CACHE_HOME": str(tmp_path)}


@pytest.mark.parametrize(
    ("architecture", "advice"),
    [
        (75, "Mock Card is sm_75, and Ingot needs sm_80 (an A100 or RTX 30) or later: use --device cpu"),
        (990, "no NVRTC (libnvrtc.so.12) that compiles for sm_990: install the CUDA 12 toolkit"),
    ],
)
def test_a_card_that_cannot_be_used_says_why_and_auto_passes_it_over(model, card, architecture, advice):
    env = card | {"MOCK_ARCHITECTURE": str(architecture)}
    assert advice in refusal("bench", model, "--device=cuda", env=env)
    assert advice in ingot("devices", env=env)
    assert ingot_json("inspect", model, "--json", env=env)["device"] != "cuda"


def test_a_missing_driver_says_what_to_install(model, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # which hides a real one
    message = refusal("bench", model, "--device=cuda", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "no NVIDIA driver (libcuda.so.1): install version 525 or later" in message


def test_a_full_card_says_what_was_needed_and_what_to_do(model, card):
    message = refusal("bench", model, "--device=cuda", env=card)
    assert re.search(r"no room for the weights: 1\d\d MB needed.*smaller quantisation", message)


def choices(model, env):
    """What `inspect --plan` shows, as {shape: (choice, source)}."""
    lines = ingot_json("inspect", model, "--plan", "--json", "--device=cuda", env=env)["tuning"]
    return {match[1]: (match[2], match[3]) for match in (re.fullmatch(r"(.*): (.*) \((\w+)\)", line) for line in lines)}


def write_tuning(path, entries, version=1, device=CARD):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"version": version, "devices": {device: entries}}))
    return path


def test_the_plan_shows_default_timed_and_pinned_choices(model, card, tmp_path):
    defaults = choices(model, card)
    assert {source for _, source in defaults.values()} == {"default"}
    shape, (default, _) = next(iter(defaults.items()))
    pinned = card | {"INGOT_CUDA_TUNING": str(write_tuning(tmp_path / "pinned.json", {shape: "fastest"}))}
    message = refusal("bench", model, "--device=cuda", env=pinned)
    assert f"gives '{shape}' the choice 'fastest': choose from '{default}', '" in message
    other = message.strip().split("'")[-2]

    write_tuning(tmp_path / "pinned.json", {shape: other})
    assert choices(model, pinned) == defaults | {shape: (other, "pinned")}
    assert f"{shape}: {other} (pinned)\n" in ingot("inspect", model, "--plan", env=pinned)
    cache = write_tuning(tmp_path / "ingot" / "cuda" / "tuning.json", {shape: other})
    assert choices(model, card) == defaults | {shape: (other, "timed")}
    assert choices(model, card | {"INGOT_CUDA_TUNING": "off"}) == defaults

    for stale in ({"entries": {shape: "fastest"}}, {"version": 0}, {"device": "Another Card"}, {"entries": [1]}):
        write_tuning(cache, **{"entries": {shape: other}} | stale)
        assert choices(model, card) == defaults


def test_a_faulty_pinned_file_is_refused(model, card, tmp_path):
    path = tmp_path / "pinned.json"
    env = card | {"INGOT_CUDA_TUNING": str(path)}
    assert "pinned.json" in refusal("bench", model, "--device=cuda", env=env)
    for fault, words in [
        ({"version": 2}, "no tuning file of version 1"),
        ({"device": "Another Card"}, f"no choices for '{CARD}'"),
        ({"entries": {"shape": 3}}, "an object of strings"),
    ]:
        write_tuning(path, **{"entries": {}} | fault)
        assert words in refusal("bench", model, "--device=cuda", env=env)


def test_a_real_cuda_card_is_timed_once_and_a_pinned_file_never(model, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    require_device("cuda")
    cache = tmp_path / "ingot" / "cuda" / "tuning.json"
    for _ in range(20):  # a slow machine leaves some shapes for the next load
        ingot("bench", model, *BRIEFLY, env=env)
        if {source for _, source in choices(model, env).values()} == {"timed"}:
            break
    else:
        pytest.fail("some shapes are never timed")
    written = cache.stat().st_ino, cache.stat().st_mtime_ns
    ingot("bench", model, *BRIEFLY, env=env)
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == written

    (device,) = json.loads(cache.read_text())["devices"]
    cache.unlink()
    pinned = write_tuning(tmp_path / "pinned.json", {}, device=device)
    text = pinned.read_text()
    ingot("bench", model, *BRIEFLY, env=env | {"INGOT_CUDA_TUNING": str(pinned)})
    assert pinned.read_text() == text
    assert not cache.exists()
