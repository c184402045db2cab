"""Where weights come from, and how the browser keeps them."""

import hashlib
import json
import os
import struct

import numpy as np
import pytest
from support import mock_hub
from support.browsers import NEEDS_MODULE, SHARED, Refusal, Tab, file_server
from support.program import ingot

pytestmark = NEEDS_MODULE
ANSWER = "It is **blue** 🦙"
STORED = "return ingot.cachedModels();"
CUT = 300_000


@pytest.fixture
def gguf(scripted):
    from support.shapes import tiny_gguf

    return tiny_gguf(scripted.parent / "my model.gguf")


@pytest.fixture
def server(tmp_path):
    with file_server(tmp_path) as running:
        yield running


@pytest.fixture
def hub(scripted, monkeypatch):
    answer = mock_hub.Handler.answer

    def shared(self, status, body=b"", headers=None, sent=None):
        answer(self, status, body, {**(headers or {}), **SHARED}, sent)

    monkeypatch.setattr(mock_hub.Handler, "answer", shared)
    running = mock_hub.MockHub()
    running.files = {path.name: path.read_bytes() for path in scripted.iterdir()} | {"onnx/model.bin": b"unwanted"}
    yield running
    running.close()


def abort_midway(tab, url):
    script = """const stop = new AbortController();
        await ingot.open(url, { signal: stop.signal, onProgress: () => stop.abort() });"""
    with pytest.raises(Refusal, match="AbortError"):
        tab.run(script, url=url)


def test_a_folder_is_kept_listed_and_removed(tab, scripted):
    with file_server(scripted.parent) as server:
        url = f"{server.url}/scripted/"
        tasks = {report["task"] for report in tab.open(url)["progress"] if report["done"] == report["total"]}
    assert tasks >= {"Downloading model.safetensors", "Checking model.safetensors", "Loading weights"}
    tab.open(url)
    assert tab.say("Why?") == ANSWER
    size = sum(path.stat().st_size for path in scripted.iterdir())
    assert tab.run(STORED) == [{"source": url, "bytes": size, "complete": True}]
    assert tab.run("return ingot.removeModel(url);", url=url)
    with pytest.raises(Refusal, match="network: cannot fetch"):
        tab.open(url)
    assert tab.run(STORED) == []


def test_shards_of_safetensors_are_found_by_their_index(tab, scripted, server):
    from safetensors.numpy import load_file, save_file

    tensors = load_file(scripted / "model.safetensors")
    (scripted / "model.safetensors").unlink()
    places = {name: f"model-0000{index % 2 + 1}-of-00002.safetensors" for index, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == shard}, scripted / shard)
    (scripted / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    tab.open(f"{server.url}/scripted/", cache=False)
    assert tab.say("Why?") == ANSWER
    assert tab.run(STORED) == []


def test_a_hub_gives_only_what_is_needed_and_each_file_is_checked(tab, hub):
    hub.tampered["model.safetensors"] = hub.files["model.safetensors"][:-1] + b"!"
    with pytest.raises(Refusal, match=r"corrupt_download: .*model.safetensors arrived with the hash"):
        tab.open("owner/repo", hub=hub.url)
    hub.tampered.clear()
    tab.open("owner/repo", hub=hub.url)
    assert tab.say("Why?") == ANSWER
    fetched = [request["path"].rsplit("/")[-1] for request in hub.requests if "/resolve/" in request["path"]]
    assert fetched.count("config.json") == 1
    assert "model.bin" not in fetched
    with pytest.raises(Refusal, match=r"not_found: .*no model owner/other"):
        tab.open("owner/other", hub=hub.url)


def test_a_tag_picks_a_gguf(tab, hub, gguf):
    hub.files = {"tiny-Q8_0.gguf": gguf.read_bytes(), "tiny-Q4_K_M.gguf": b"not this"}
    tab.open("owner/repo:Q8_0", hub=hub.url)
    with pytest.raises(Refusal, match=r"not_found: .*put one of these after the colon: Q4_K_M, Q8_0"):
        tab.open("owner/repo:Q2_K", hub=hub.url)


@pytest.mark.parametrize("change", ["none", "file", "no ranges"])
def test_an_aborted_download_resumes_unless_it_cannot(tab, gguf, server, change):
    url, server.cuts = f"{server.url}/{gguf.name}", [CUT]
    abort_midway(tab, url)
    [partial] = tab.run(STORED)
    assert 0 < partial["bytes"] <= CUT and not partial["complete"]
    if change == "file":
        gguf.write_bytes(gguf.read_bytes().replace(b"token_embd.weight", b"token_embd.wrong!"))
        os.utime(gguf, (1, 1))
        with pytest.raises(Refusal, match="token_embd"):
            tab.open(url)
    else:
        server.honours_range = change == "none"
        tab.open(url)
        tab.open(url, sha256=hashlib.sha256(gguf.read_bytes()).hexdigest())
    assert (
        server.starts[1:]
        == {"none": [partial["bytes"] - 1], "file": [partial["bytes"] - 1, 0], "no ranges": [0]}[change]
    )


def test_a_connection_that_drops_is_resumed_at_once(tab, gguf, server):
    server.cuts = [CUT]
    tab.page.expose_function("hangUp", server.may_hang_up.set)
    script = "await ingot.open(url, { sha256, onProgress: () => hangUp() });"
    tab.run(script, url=f"{server.url}/{gguf.name}", sha256=hashlib.sha256(gguf.read_bytes()).hexdigest())
    assert len(server.starts) == 2 and 0 < server.starts[1] < CUT


def test_a_wrong_hash_a_missing_file_and_a_page_are_named_and_nothing_is_kept(tab, gguf, server):
    (gguf.parent / "model.html").write_text("<!doctype html>")
    for name, options, cause in [
        (gguf.name, {"sha256": "0" * 64}, f"corrupt_download: .*{hashlib.sha256(gguf.read_bytes()).hexdigest()}"),
        ("absent.gguf", {}, "not_found: .*absent.gguf .HTTP 404"),
        ("model.html", {}, "not_found: .*is a web page"),
    ]:
        with pytest.raises(Refusal, match=cause):
            tab.open(f"{server.url}/{name}", **options)
    assert tab.run(STORED) == []


def test_two_tabs_download_once(browser, tab, gguf, server):
    other, url = Tab(browser, tab.site), f"{server.url}/{gguf.name}"
    other.run("globalThis.opening = ingot.open(url);", url=url)
    tab.open(url)
    other.run("await opening;")
    other.page.close()
    assert server.starts == [0]


def test_a_full_quota_is_named_and_the_download_goes_on_when_there_is_room(browser, tab, gguf, server):
    session, url = browser.new_cdp_session(tab.page), f"{server.url}/{gguf.name}"
    session.send("Storage.overrideQuotaForOrigin", {"origin": tab.site, "quotaSize": CUT})
    with pytest.raises(Refusal, match=r"storage_full: .*too full"):
        tab.open(url)
    tab.open(url, cache=False)
    session.send("Storage.overrideQuotaForOrigin", {"origin": tab.site})
    tab.open(url, sha256=hashlib.sha256(gguf.read_bytes()).hexdigest())


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_weights_beyond_two_and_four_gigabytes_of_a_file_are_read(tab, gguf, device):
    import gguf as package

    reader, data, spread = package.GGUFReader(gguf), bytearray(gguf.read_bytes()), gguf.with_name("spread.gguf")
    with spread.open("wb") as file:
        for index, tensor in enumerate(reader.tensors):
            field, offset = tensor.field, index << 29
            struct.pack_into("<Q", data, field.offset + sum(part.nbytes for part in field.parts[:-1]), offset)
            file.seek(reader.data_offset + offset)
            file.write(tensor.data.tobytes())
        file.seek(0)
        file.write(data[: reader.data_offset])
    assert spread.stat().st_size > 1 << 32
    tab.open(gguf, device=device)
    expected = tab.logits([5, 6, 7])
    tab.open(spread, device=device)
    assert np.array_equal(tab.logits([5, 6, 7]), expected) and expected.std() > 0


def test_a_model_that_is_too_large_is_refused_before_it_is_read(tab, tmp_path, hub, monkeypatch):
    from support.shapes import hollow_gguf

    path = hollow_gguf(tmp_path / "large.gguf", "llama-3.1-8b")
    assert "llama" in ingot("inspect", path)
    with pytest.raises(Refusal, match=r"out_of_memory: the model is too large for this browser: it needs 4\.\d GB"):
        tab.open(path, device="cpu")
    entry = hub.entry
    monkeypatch.setattr(hub, "entry", lambda name: entry(name) | ({"size": 20 * 10**9} if "model.s" in name else {}))
    with pytest.raises(Refusal, match=r"out_of_memory: .*it has 20\.0 GB"):
        tab.open("owner/repo", hub=hub.url, device="cpu")
    assert not any("/resolve/" in request["path"] for request in hub.requests)


def test_a_model_may_fill_more_than_two_gigabytes_of_memory(tab, tmp_path):
    from support.shapes import hollow_gguf

    tab.open(hollow_gguf(tmp_path / "large.gguf", "qwen3-4b"), device="cpu")
    assert tab.call("tokenize", "abb") == [2, 1]
    assert not tab.logits([5]).any()
    assert tab.call("generate", "ab", {"max_tokens": 1, "logit_bias": {"7": 100}})["text"] == "t7"
