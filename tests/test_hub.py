"""Downloads and the model cache, against a hub on the loopback interface."""

import fcntl
import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from support.mock_hub import Handler, MockHub
from support.program import PROGRAM, cap, ingot, ingot_json, refusal

WEIGHTS = random.Random(0).randbytes(1_000_000)
SIDE_FILES = {
    "config.json": b"{}",
    "tokenizer.json": b"{ }",
    "chat_template.jinja": b"hi",
    "1_Pooling/config.json": b"{}",
}
UNNEEDED = {"pytorch_model.bin": b"p", "onnx/model.safetensors": b"o", "README.md": b"r", "vocab.json": b"v"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = MockHub()
    hub.files = {**SIDE_FILES, **UNNEEDED, "model.safetensors": WEIGHTS}
    hub.cache = tmp_path / "home" / "hub"
    hub.blob = hub.cache / "models--owner--repo" / "blobs" / hub.entry("model.safetensors")["lfs"]["oid"]
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.chdir(tmp_path)
    Path("request.json").write_text("{}")
    yield hub
    hub.close()


def pull(name="owner/repo", **options):
    return Path(ingot("pull", name, **options).strip())


def render(**options):
    return ingot("template", "owner/repo", "--request", "request.json", **options)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cached_names():
    return [model["name"] for model in ingot_json("list", "--json")["models"]]


def test_only_the_needed_files_are_downloaded_and_huggingface_hub_reads_them(hub):
    assert render() == "hi"
    assert not hub.blob.exists()
    folder = pull()
    assert contents(folder) == {**SIDE_FILES, "model.safetensors": WEIGHTS}
    theirs = hf_hub_download("owner/repo", "model.safetensors", cache_dir=hub.cache, local_files_only=True)
    assert Path(theirs) == folder / "model.safetensors"
    assert not scan_cache_dir(hub.cache).warnings


def test_what_huggingface_hub_downloaded_is_used_without_a_request(hub):
    folder = snapshot_download("owner/repo", cache_dir=hub.cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert render() == "hi"
    assert pull(env={"HF_HUB_OFFLINE": "1"}) == Path(folder)
    assert hub.requests == []


def test_a_cache_without_a_listing_serves_when_the_hub_is_down(hub):
    pull()
    next(hub.cache.glob("*/trees/*")).unlink()
    hub.close()
    assert render() == "hi"


def test_offline_mode_names_itself(hub):
    assert "HF_HUB_OFFLINE" in refusal("pull", "owner/repo", env={"HF_HUB_OFFLINE": "true"})
    assert hub.requests == []


def test_pull_takes_a_new_revision_and_keeps_unchanged_files(hub):
    pull()
    hub.commit, hub.files["chat_template.jinja"] = "b" * 40, b"new"
    assert render() == "hi"
    hub.requests.clear()
    assert contents(pull())["model.safetensors"] == WEIGHTS
    assert render() == "new"
    assert not any(request["store"] for request in hub.requests)


@pytest.mark.parametrize("source", ["variable", "file"])
def test_a_gated_model_needs_the_token_which_goes_only_to_the_hub(hub, source, monkeypatch):
    hub.token = "made-up"
    assert "gated" in refusal("pull", "owner/repo")
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", hub.token)
    else:
        (hub.cache.parent / "token").write_text(hub.token + "\n")
    assert contents(pull())["model.safetensors"] == WEIGHTS
    assert [request.get("Authorization") for request in hub.requests if request["store"]] == [None]


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_killed_download_resumes(hub, honours_range):
    hub.cut_at, hub.honours_range = 600_000, honours_range
    partial = hub.blob.with_suffix(".incomplete")
    with subprocess.Popen([PROGRAM, "pull", "owner/repo"]) as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size == 600_000):
            time.sleep(0.01)
        process.kill()
    assert contents(pull())["model.safetensors"] == WEIGHTS
    assert hub.requests[-1]["Range"] == "bytes=600000-"
    assert not partial.exists()


def test_a_dropped_connection_is_taken_up_again(hub):
    hub.cut_at = 1000
    hub.may_hang_up.set()
    assert contents(pull())["model.safetensors"] == WEIGHTS
    assert hub.requests[-1]["Range"] == "bytes=1000-"


def test_a_wrong_hash_is_refused_and_a_damaged_start_is_replaced(hub):
    hub.tampered["model.safetensors"] = WEIGHTS[::-1]
    assert "hash" in refusal("pull", "owner/repo")
    assert not list(hub.blob.parent.glob(hub.blob.name + "*"))
    hub.tampered.clear()
    hub.blob.with_suffix(".incomplete").write_bytes(b"damaged")
    assert contents(pull())["model.safetensors"] == WEIGHTS


def test_a_download_waits_for_the_lock_of_another(hub):
    path = hub.cache / ".locks" / "models--owner--repo" / f"{hub.blob.name}.lock"
    path.parent.mkdir(parents=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen([PROGRAM, "pull", "owner/repo"], stderr=subprocess.PIPE)
        assert b"Waiting" in process.stderr.readline()
        hub.blob.write_bytes(WEIGHTS)
    process.communicate()
    assert process.returncode == 0
    assert not any(request["store"] for request in hub.requests)


def test_requests_go_through_the_proxy(hub):
    proxy = MockHub()
    proxy.commit, proxy.files = "b" * 40, {"chat_template.jinja": b"proxied"}
    environment = {"http_proxy": proxy.url.replace("//", "//user:word@")}
    assert render(env=environment) == "proxied"
    assert proxy.requests[0]["path"].startswith(hub.url)
    assert proxy.requests[0]["Proxy-Authorization"] == "Basic dXNlcjp3b3Jk"
    assert hub.requests == []
    pull(env={**environment, "no_proxy": "localhost, 127.0.0.1"})
    assert hub.requests
    proxy.close()


def test_the_index_decides_which_shards_are_downloaded(hub):
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}).encode()
    needed = {"model.safetensors.index.json": index, "one.safetensors": b"1", "two.safetensors": b"2"}
    hub.files = {**needed, "consolidated.safetensors": b"c"}
    assert contents(pull()) == needed


def test_tags_pick_list_and_remove_gguf_files(hub):
    split = [f"Q8_0/m Q-Q8_0-0000{shard}-of-00002.gguf" for shard in (1, 2)]
    names = ["m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m.Q4_K.gguf", "m-BF16.gguf", "mmproj-F16.gguf", *split]
    hub.files = {name: name.encode() for name in names}
    assert pull().name == "m-Q4_K_M.gguf"
    assert pull("owner/repo:q4_k").name == "m.Q4_K.gguf"
    assert len(contents(pull("owner/repo:Q8_0").parent)) == 2
    assert "BF16, Q4_K_M" in refusal("pull", "owner/repo:F16")
    assert sorted(cached_names()) == ["owner/repo:Q4_K", "owner/repo:Q4_K_M", "owner/repo:Q8_0"]
    ingot("rm", "owner/repo:Q8_0", "owner/repo:Q4_K")
    assert sorted(contents(hub.blob.parent).values()) == [b"m-Q4_K_M.gguf", b"mmproj-F16.gguf"]
    ingot("rm", "owner/repo:Q4_K_M")
    assert cached_names() == []
    pull()
    ingot("rm", "owner/repo")
    assert cached_names() == []
    assert "not in the cache" in refusal("rm", "owner/repo")


def test_refusals_name_their_cause(hub):
    assert "no model other/name" in refusal("pull", "other/name")
    hub.files = {"config.json": b"{}", "pytorch_model.bin": b"p"}
    assert "pickle" in refusal("pull", "owner/repo")
    hub.files = {"../outside.gguf": b"x"}
    assert "unsafe name" in refusal("pull", "owner/repo")
    hub.commit = "../main"
    assert "commit" in refusal("pull", "owner/repo")
    assert "not a Hugging Face name" in refusal("rm", "../hub")


def test_endless_redirects_and_listings_meet_a_limit(hub, monkeypatch):
    monkeypatch.setattr(Handler, "send_file", lambda self, name: self.answer(302, headers={"Location": self.path}))
    assert "more than 10 times" in refusal("pull", "owner/repo", preexec_fn=cap)
    link = {"Link": f'<{hub.url}/api/models/owner/repo/tree/main>; rel="next"'}
    monkeypatch.setattr(Handler, "send_page", lambda self, url: self.answer(200, b"[]", link))
    hub.commit = "b" * 40
    assert "more than 1000 pages" in refusal("pull", "owner/repo", preexec_fn=cap)


def test_a_mistyped_path_is_called_a_path(hub):
    for path in ("models/x.gguf", "./a/b", "a/b/c", "plain"):
        assert f"no file or folder {path}" in refusal("template", path, "--request", "request.json")
    assert hub.requests == []
    Path("models").mkdir()
    assert "no file or folder models/typo" in refusal("template", "models/typo", "--request", "request.json")
