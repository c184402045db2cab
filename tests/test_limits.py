"""Input past a limit of docs/limits.md is refused by name, within a cap on memory and on processor time.

The limits of templates and of model documents are tested, under the same cap, beside their languages.
"""

import contextlib
import json
import resource
import shutil
import signal
import socket
import struct

import httpx
import pytest
from support.program import cap, refusal
from support.scripted_models import scripted_model
from support.servers import eventually, serve, user


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model(tmp_path_factory.mktemp("models") / "m", {"1": ["first"]})


@pytest.fixture(scope="module")
def server(model):
    with serve(model, "--threads", 1, "--device", "cpu", preexec_fn=cap) as running:
        yield running


def sized(data):
    return struct.pack("<Q", len(data)) + data


def gguf_header(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def gguf_array(rest):
    return gguf_header(0, 1, sized(b"k") + struct.pack("<I", 9) + rest)


def tokenizer_with(change):
    def make(model):
        description = json.loads((model / "tokenizer.json").read_text())
        change(description)
        return json.dumps(description).encode()

    return make


HUGE = 1 << 30
TENSOR = {"dtype": "F32", "shape": [1] * 9, "data_offsets": [0, 4]}
BACKTRACKING = [
    {"type": "Prepend", "prepend": "a" * 60},
    {"type": "Replace", "pattern": {"Regex": r"(a|aa)+\d\d"}, "content": ""},
]
# The file to replace, its start, the size to which zeros extend it, and what the message must say.
FILES = {
    "text": ("config.json", b"{", HUGE, "larger than the limit"),
    "json depth": ("config.json", b"[" * 10**6, 0, "more than 128 deep"),
    "json keys": ("config.json", json.dumps(dict.fromkeys(range(8193), 0)).encode(), 0, "more than 8192 keys"),
    "gguf header": ("m.gguf", gguf_header(0, 1, struct.pack("<Q", 1 << 29)), HUGE, "larger than the limit"),
    "gguf keys": ("m.gguf", gguf_header(0, 8193), HUGE, "limit of 8192"),
    "gguf tensors": ("m.gguf", gguf_header(2**20 + 1, 0), HUGE, "limit of 1048576"),
    "gguf items": ("m.gguf", gguf_array(struct.pack("<IQ", 0, 2**24 + 1)), HUGE, "more than 16777216 items"),
    "gguf depth": ("m.gguf", gguf_array(struct.pack("<IQ", 9, 1) * 10**5), 0, "more than 128 deep"),
    "gguf dimensions": ("m.gguf", gguf_header(1, 0, sized(b"t") + struct.pack("<I", 9)), 999, "9 dimensions"),
    "safetensors header": ("model.safetensors", struct.pack("<Q", 10**8 + 1), HUGE, "larger than the limit"),
    "safetensors dimensions": ("model.safetensors", sized(json.dumps({"t": TENSOR}).encode()), 999, "more than 8"),
    "vocabulary": ("tokenizer.json", tokenizer_with(lambda t: t["model"]["vocab"].update(far=2**21)), 0, "2097151"),
    "token": ("tokenizer.json", tokenizer_with(lambda t: t["model"]["vocab"].update({"a" * 8193: 300})), 0, "8192"),
    "tokenizer steps": (
        "tokenizer.json",
        tokenizer_with(lambda t: t.update(normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65})),
        0,
        "more than 64 steps",
    ),
    "normalizer": (
        "tokenizer.json",
        tokenizer_with(lambda t: t.update(normalizer={"type": "Prepend", "prepend": "a" * 5000})),
        0,
        "more than 32 times",
    ),
    "backtracking": (
        "tokenizer.json",
        tokenizer_with(lambda t: t.update(normalizer={"type": "Sequence", "normalizers": BACKTRACKING})),
        0,
        "match limit",
    ),
    "count": ("generation_config.json", b'{"top_k": 1e300}', 0, "top_k must be a whole number"),
    "template": ("chat_template.jinja", b"a" * (2**20 + 1), 0, "limit"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused(model, tmp_path, name):
    file, start, size, cause = FILES[name]
    folder = shutil.copytree(model, tmp_path / "m")
    with (folder / file).open("wb") as stream:
        stream.truncate(max(size, stream.write(start(model) if callable(start) else start)))
    given = folder / file if file.endswith(".gguf") else folder
    assert cause in refusal("run", given, "-p", "1", "--device", "cpu", "--threads", 1, preexec_fn=cap)


def doubling_schema(levels):
    either = [{"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(levels)]
    return {"type": "object", "allOf": either}


CHAIN = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}]} for i in range(5000)} | {"d5000": {}}
REQUESTS = {
    "context": ({"prompt": "x" * 8_000_000, "n": 128}, "8000000 tokens > 4096"),
    "choices": ({"n": 129}, "from 1 to 128"),
    "prompts": ({"prompt": ["1"] * 2049}, "from 1 to 2048"),
    "prompts times choices": ({"prompt": ["1"] * 17, "n": 128}, "from 1 to 2048"),
    "stops": ({"stop": ["a"] * 65}, "from 0 to 64"),
    "stop": ({"stop": "a" * 1025}, "from 1 to 1024"),
    "logprobs": ({"logprobs": 21}, "from 0 to 20"),
    "pattern": ({"regex": "a" * (2**20 + 1)}, "larger than"),
    "groups": ({"regex": "(" * 10**5}, "more than 100 deep"),
    "grammar groups": ({"grammar": "root ::= " + "(" * 10**5}, "more than 100 deep"),
    "alternatives": ({"json_schema": doubling_schema(40)}, "too many alternatives"),
    "references": ({"json_schema": {"$defs": CHAIN, "$ref": "#/$defs/d0"}}, "more than 1000 schemas"),
    "states": ({"json_schema": {"const": "ab" * 10**6}}, "more than 2000000 states"),
    "options": ({"json_schema": {"oneOf": [{"const": i} for i in range(501)]}}, "more than 500 options"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit_is_refused(server, name):
    body, cause = REQUESTS[name]
    assert cause in server.post("/v1/completions", 400, **{"prompt": "1", "max_tokens": 1, **body})["error"]["message"]
    assert server.say("1") == "first"


def test_a_long_path_or_header_is_refused(server):
    assert server.http.get("/v1/models/" + "m" * 8000).status_code == 200
    assert server.http.get("/v1/models/" + "m" * 9000).status_code == 414
    assert server.http.get("/health", headers={"Padding": "a" * 9000}).status_code == 400
    assert server.post("/v1/chat/completions", messages=user("1"))


def test_connections_past_the_limit_are_closed_and_do_no_harm(model):
    with serve(model, "--threads", 1, "--device", "cpu", "--parallel", 1, "--queue", 0) as server:
        with contextlib.ExitStack() as held:
            for _ in range(1 + 512):
                held.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(b"GET /")
            assert not answers(server)
        assert eventually(lambda: answers(server))


def answers(server):
    with contextlib.suppress(httpx.TransportError):
        return server.say("1") == "first"


@pytest.mark.parametrize("room", [0, 100, 200, 5000])
@pytest.mark.parametrize("command", ["logits", "convert"])
def test_a_write_that_fails_leaves_the_old_file_and_no_other(model, tmp_path_factory, tmp_path, command, room):
    model = shutil.copytree(model, tmp_path_factory.mktemp("bare") / "m", ignore=shutil.ignore_patterns("tokenizer*"))
    (out := tmp_path / "out").write_text("old")
    arguments = {"logits": ("--tokens", "1,2,3,4", "--out", out), "convert": (out, "--type", "q8_0")}[command]

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert "cannot write" in refusal(command, model, *arguments, preexec_fn=fill_the_disk)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
