"""keramos documents: the specification's fixtures and examples, every op together, and what is refused."""

import copy
import functools
import hashlib
import json

import numpy as np
import pytest
from support.keramos import Interpreter, cache_slot, document_of, node, recurrent_slot, write_model
from support.logits import DEVICES, assert_same_logits, ingot_logits
from support.program import ingot_json, refusal
from support.public_data import truth

FIXTURES = ["attention", "depth_attend", "expr", "linear_attention", "moe_ffn", "recurrence", "rope", "ssm_scan"]
EXAMPLES = ["moe_tiny", "pk_llama_attnres_rec_untagged", "pk_mor_window", "pk_srd", "pk_state", "swa_tiny"]


def floats(tensor):
    return np.frombuffer(bytes.fromhex(tensor["f32"]), ">f4").reshape(tensor["shape"])


def fixture_model(case, output, path):
    """A model whose token i embeds row i of each input, and whose logits are one output. Also gives its tokens."""
    tensors = {name: floats(tensor) for name, tensor in case["weights"].items()}
    rows, width = case["expect"][output]["shape"]
    embed = []

    def look_up(name, tensor):
        tensors[f"input {name}"] = np.pad(floats(tensor), ((0, width), (0, 0)))
        embed.append({"op": "embedding", "in": ["tokens"], "weight": f"input {name}", "out": name})
        return name

    for name, value in {"x": case["expect"][output] | {"f32": "00000000" * rows * width}, **case["inputs"]}.items():
        if isinstance(value, dict):
            embed[:] = [earlier for earlier in embed if earlier["out"] != name]
            look_up(name, value)
        elif name != "pos":
            embed.append({"op": "list", "in": [look_up(f"{name}{i}", x) for i, x in enumerate(value)], "out": name})
    tested, slots = case["node"], []
    if tested["op"] == "attention":
        slots = [cache_slot(tested)]
    elif "state" in tested:
        shapes = {name: tensor["shape"] for name, tensor in case["expect_state"][tested["state"]].items()}
        slots = [recurrent_slot(tested, **shapes)]
    document = document_of(embed, [tested], [node("expr", output, "logits", expr="x")], slots, width, width, ctx=8192)
    positions = case["inputs"].get("pos", range(rows))
    tokens = np.zeros(max(positions) + 1, int)
    tokens[positions] = range(rows)
    return write_model(path, document, tensors), tokens, positions


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", FIXTURES)
def test_the_specifications_fixtures_pass(op, device, tmp_path):
    for case in json.loads(truth(f"keramos/ops/{op}.json").read_text())["cases"]:
        for output, tensor in case["expect"].items():
            path, tokens, positions = fixture_model(case, output, tmp_path / "model.gguf")
            expected, actual = floats(tensor), ingot_logits(path, tokens, device, "--threads", 1)[positions]
            tolerance = 0 if case["class"] == "EXACT" else case["tol"] * (5 if device == "cuda" else 1)
            assert np.abs(actual - expected).max() <= tolerance * max(1, np.abs(expected).max()), case["name"]


def linear(reads, out, rows, **attributes):
    return node("linear", reads, out, weight=f"{out}.{{i}}", _rows=rows, **attributes)


def every_other_op():
    """The ops and attributes that the specification's examples lack."""
    attends = {"heads": 4, "scale": 0.4, "causal": True, "window": 0, "sinks": 0}
    plain = attends | {"kv_heads": 2, "head_dim": 8}
    buckets = {"weight": "table", "buckets": [0, 1, 2, 2, 3, 3, 3, 4]}
    biased = node("attention", "x k v", "a", state="t5", **plain, softcap=2, position_bias=buckets)
    tables = {"key": "key table {i}", "value": "value table {i}", "max_distance": 5}
    window = {"window": {"per_layer": [0, 9]}}
    relative = node("attention", "x k v", "b", state="shaw", **plain | window, relative_kv=tables)
    sizes = {"kv_rank": 24, "qk_nope": 6, "qk_rope": 4, "v_head_dim": 8, "k_b": "kb{i}", "v_b": "vb{i}"}
    latent = node("mla_attention", "qn qr c kr", "m", state="mla", **attends, **sizes)
    convolution = node("conv1d_causal", "x", "u", state="conv", channels=32, kernel=3, weight="taps{i}", bias="cb{i}")
    scan = node("selective_scan", "u dt B C", "s", state="scan", channels=32, d_state=5, a="A{i}", d="D{i}")
    s4 = node("ssm_scan", "x", "t", state="s4", n=32, a="decay{i}", b="sb{i}", c="sc{i}", d="sd{i}")
    sums = {"heads": 4, "head_dim": 8, "feature_map": "elu_plus_one", "den_floor": 1e-8, "causal": True}
    kimi = node("linear_attention", "x u s", "l", state="sums", **sums)
    delta = node("recurrence", "k v", "r", state="delta", index={"h": 2, "e": 8, "f": 8, "two": 2})
    delta |= {"inputs": ["k[h,e]", "v[h,f]"], "let": ["known[h,f] = sum(e, S[h,e,f] * tanh(k[h,e]))"]}
    delta |= {"update": ["S[h,e,f] = 0.9 * S[h,e,f] + 0.1 * tanh(k[h,e]) * (v[h,f] - known[h,f])"]}
    delta |= {"readout": "y[two,h,f] = sum(e, S[h,e,f] * k[h,e]) + two"}
    experts = {"router": "router", "experts": {"gate": "eg", "up": "eu", "down": "ed"}, "n_experts": 8, "top_k": 3}
    experts |= {"gate_norm": "renorm", "activation": "silu", "scoring": "sigmoid", "selection_bias": "choice"}
    block = [
        node("rmsnorm", "x", "x", weight="norm{i}", eps=1e-5, group=8, weight_offset=0.5),
        *(linear("x", name, rows) for name, rows in {"k": 16, "v": 16, "q": 40, "c": 24, "kr": 4, "dt": 32}.items()),
        *(linear("x", name, 5, bias=f"{name} bias {{i}}") for name in "BC"),
        node("split", "q", "qn qr", sizes=[6, 4], groups=4),
        *(biased, relative, latent, convolution, scan, s4, kimi, delta),
        node("expr", "a b m s", "y", expr="x + a - rowmean(b) + b + 0.1 * tanh(c)^2"),
        node("expr", "y t l r", "y", expr="x + a + b + c"),
        node("relu", "y", "f"),
        node("moe_ffn", "y", "f", **experts, groups={"n": 4, "top": 2}, apply={"per_layer": [False, True]}),
        node("gelu", "f", "f", approx="none"),
        node("scale", "f", "f", weight="gain{i}", bias="shift{i}"),
        node("add", "y f", "x"),
    ]
    slots = [*map(cache_slot, (biased, relative, latent)), recurrent_slot(convolution, x=[2, 32])]
    slots += [recurrent_slot(scan, s=[32, 5]), recurrent_slot(s4, s=[32]), recurrent_slot(delta, S=[2, 8, 8])]
    slots += [recurrent_slot(kimi, num=[4, 8], den=[4, 8])]
    embed, head = node("embedding", "tokens", "x", weight="embd"), node("linear", "x", "logits", weight="head")
    return document_of([embed], block, [head], slots, vocab=50, d=32, layers=2)


@functools.cache
def example(name):
    """Its document, tensors, tokens and logits."""
    own = name == "every_other_op"
    document = every_other_op() if own else json.loads(truth(f"keramos/examples/{name}.ir.json").read_text())
    vocab = document["model"]["vocab"]
    tokens = np.random.default_rng(1).integers(4, vocab, min(document["model"]["ctx"], 90))
    if name == "pk_state":  # whole blocks of state tokens, and broken ones
        tokens[[9, 10, 20, 30, 31, 32, 40, 41, 50]] = vocab + np.array([0, 1, 1, 0, 0, 1, 0, 1, 0])
    interpreter = Interpreter(document)
    logits = interpreter.run(tokens)
    return document, interpreter.tensors, tokens, logits


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*EXAMPLES, "every_other_op"])
def test_a_document_matches_prefilled_and_token_by_token(name, device, tmp_path):
    document, tensors, tokens, expected = example(name)
    path = write_model(tmp_path / "model.gguf", document, tensors)
    runs = [ingot_logits(path, tokens, device, "--chunk", n, "--threads", 1 + n % 2) for n in (len(tokens), 7, 1)]
    for logits in runs:
        assert_same_logits(expected, logits, 0.0002)
        assert device != "cpu" or np.array_equal(runs[0], logits)


def test_a_document_may_lie_beside_its_file_or_be_named(tmp_path):
    document, tensors, tokens, expected = example("every_other_op")
    path = write_model(tmp_path / "model.gguf", document, tensors, embedded=False)
    (tmp_path / "other.json").write_text(json.dumps(document, indent=2))
    assert_same_logits(expected, ingot_logits(path, tokens, "cpu", "--architecture", tmp_path / "other.json"))
    (tmp_path / "other.json").rename(tmp_path / "model.ir.json")
    assert_same_logits(expected, ingot_logits(path, tokens, "cpu"))
    assert "--kv f32" in refusal("logits", path, "--tokens", 1, "--out", tmp_path / "x.npy", "--kv", "q8")
    assert "rule 29" in refusal("inspect", write_model(path, document | {"family_hint": "other"}, tensors))


def test_the_file_must_agree_with_its_document(tmp_path):
    document, tensors, *_ = example("every_other_op")
    document, path = copy.deepcopy(document) | {"_note": "prose"}, tmp_path / "model.gguf"
    plain = json.loads(json.dumps(document), object_hook=lambda o: {k: v for k, v in o.items() if k[0] != "_"})
    canonical = json.dumps(plain, sort_keys=True, separators=(",", ":")).replace("1e-05", "0.00001")
    digest = hashlib.sha256(canonical.replace("1e-08", "1e-8").encode()).hexdigest()
    assert (
        ingot_json("inspect", write_model(path, document, tensors, ir_sha256=digest), "--json")["family"] == "keramos"
    )
    twice = json.dumps(document).replace('"model": {', '"model": {"d": 1, ')
    for rule, keys in {30: {"ir_sha256": "0" * 64}, 24: {"ir_version": 0}, 35: {"ir": twice}, 1: {"ir": "{"}}.items():
        assert f"(keramos rule {rule})" in refusal("inspect", write_model(path, document, tensors, **keys))
    assert "rule 28" in refusal("inspect", write_model(path, document, tensors, **{"state_tokens.k": 2}))


# The rule, the op of the node or the name of the part to change, and the changes. None removes a member.
BREAKS = [
    (1, "document", {"extra": 1}),
    (2, "document", {"ir_version": 2}),
    (3, "model", {"n_layers": 3}),
    (4, "relu", {"op": "softplus"}),
    (4, "relu", {"slope": 0.1}),
    (5, "gelu", {"approx": "sigmoid"}),
    (6, "rmsnorm", {"eps": {"per_layer": [1]}}),
    (7, "add", {"in": ["y"]}),
    (8, "rmsnorm", {"eps": None}),
    (9, "expr", {"expr": "x + (a"}),
    (9, "expr", {"expr": "(" * 5000 + "x" + ")" * 5000}),
    (10, "moe_ffn", {"top_k": 5}),
    (11, "attention", {"state": "absent"}),
    (12, "attention", {"window": 4}),
    (13, "conv1d_causal", {"channels": 32, "kernel": 4}),
    (14, "attention", {"causal": False}),
    (15, "attention", {"mask": "turn_state"}),
    ("17a", "embedding", {"weight": "embd{i}"}),
    (18, "block", {"weight_index": {"per_layer": [0, 2]}}),
    (19, "scale", {"tensor_index": "application"}),
    (22, "slot", {"kv_from": {"per_layer": [0, 0]}}),
    (25, "scale", {"weight": "absent"}),
    (31, "recurrence", {"readout": "y[h] = rowsum(k[h,0])"}),
    (32, "recurrence", {"readout": "y[h] = k[h,e]"}),
    (33, "recurrence", {"init": ["S[h,e,f] = 1"]}),
    (34, "recurrence", {"in": ["x", "v"]}),
    (36, "relu", {"in": ["nothing"]}),
    (37, "add", {"in": ["y", "k"]}),
    (39, "attention", {"position_bias": {"weight": "table", "buckets": [9]}}),
    (40, "attention", {"relative_kv": {"key": "table", "max_distance": 1}}),
    (42, "mla_attention", {"k_b": "vb0"}),
    (43, "embedding", {"apply": True}),
    (44, "moe_ffn", {"selection_bias": "gain0"}),
]
ROUTED_BREAKS = [
    (20, "depth_route", {"step": {"per_layer": [-1, 0, -1, 1, 2]}}),
    (21, "slot", {"kv_rows": None}),
    (23, "silu", {"op": "list"}),
    (26, "depth_route", {"weight": "output_norm.weight"}),
    (27, "block", {"weight_index": {"per_layer": [0, 1, 1, 1, 1]}}),
]


@pytest.mark.parametrize(("name", "breaks"), [("every_other_op", BREAKS), ("pk_mor_window", ROUTED_BREAKS)])
def test_an_invalid_document_is_refused_with_its_rule(name, breaks, tmp_path):
    valid, tensors, *_ = example(name)
    path = write_model(tmp_path / "model.gguf", valid, tensors, embedded=False)
    for rule, place, changes in breaks:
        document = copy.deepcopy(valid)
        parts = {item["op"]: item for item in reversed(document["embed"]["nodes"] + document["block"]["nodes"])}
        part = (parts | document | {"document": document, "slot": document["block"]["state"][0]})[place]
        part |= changes
        for key in [key for key, value in changes.items() if value is None]:
            del part[key]
        (tmp_path / "model.ir.json").write_text(json.dumps(document))
        assert f"(keramos rule {rule})" in refusal("inspect", path), changes


def test_state_tokens_follow_each_exchange_of_a_prompt(tmp_path):
    document, tensors, _, _ = example("pk_state")
    path = write_model(tmp_path / "model.gguf", document, tensors)
    prompt, (bang, hashes) = "!<|endoftext|><|user|>!<|assistant|>#<|endoftext|><|user|>#<|assistant|>", (4, 6)
    tokens = [bang, 1, 2, bang, 3, hashes, 1, 400, 401, 2, hashes, 3]
    interpreter = Interpreter(document)
    interpreter.tensors = tensors
    answer = ingot_json("run", path, "--raw", "-p", prompt, "-n", 3, "--temperature", 0, "--json")
    assert answer["prompt_tokens"] == len(tokens)
    assert answer["tokens"] == interpreter.run(tokens + answer["tokens"])[len(tokens) - 1 : -1].argmax(-1).tolist()
