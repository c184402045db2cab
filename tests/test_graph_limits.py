"""A graph past a limit of keramos or of a GPU is refused by name, under the cap. No GPU is needed."""

import numpy as np
import pytest
from support.keramos import cache_slot, document_of, node, recurrent_slot, write_model
from support.program import cap, refusal


def recurrence(update="s[c] = s[c] + x[c]", shape=(4,), index=None, **more):
    made = node("recurrence", "x", "x", state="s", index={"c": 4} | (index or {}), inputs=["x[c]"], **more)
    made |= {"update": [update], "readout": "y[c] = x[c]"}
    return {"block": [made], "slots": [recurrent_slot(made, s=list(shape))]}


def attention(width, sinks=0):
    sizes = {"heads": 1, "kv_heads": 1, "head_dim": width, "window": 4, "sinks": sinks}
    made = node("attention", "x x x", "x", state="a", scale=1, causal=True, **sizes)
    return {"block": [made], "slots": [cache_slot(made)], "width": width}


def balanced_sum(count):
    return "x" if count == 1 else f"({balanced_sum(count // 2)} + {balanced_sum(count - count // 2)})"


RELU = [node("relu", "x", "x")]
NINE = ",".join("cdefghijk")
MANY = {f"w{i}[c]": "gain" for i in range(25)}
# The device, the parts of the document, and what the message must say.
GRAPHS = {
    "size": ("cpu", {"block": [RELU[0] | {"_note": "a" * 2**20}]}, "document may have at most"),
    "applications": ("cpu", {"block": RELU, "layers": 4097}, "from 1 to 4096"),
    "formula": ("cpu", {"block": [node("expr", "x", "x", expr=balanced_sum(2100))]}, "at most 2000 operations"),
    "arrays": ("cpu", recurrence(let=[f"t{i}[c] = x[c]" for i in range(257)]), "at most 256 arrays"),
    "dimensions": (
        "cpu",
        recurrence(f"s[{NINE}] = x[c]", [4] + [1] * 8, dict.fromkeys("defghijk", 1)),
        "in 8 dimensions",
    ),
    "values": (
        "cpu",
        recurrence(index={"n": 2**20}, let=[f"t{i}[c,n] = x[c]" for i in range(5)]),
        "16777216 values",
    ),
    "work": ("cpu", recurrence("s[c] = sum(m, sum(n, x[c]))", index={"m": 2**16, "n": 2**16}), "operations a token"),
    "general head": ("cpu", attention(2050, sinks=1), "from 1 to 2048"),
    "cuda operands": (
        "cuda",
        recurrence("s[c] = " + " + ".join(MANY), weights=MANY),
        "at most 24 arrays: use --device cpu",
    ),
    "cuda columns": ("cuda", {"block": RELU, "width": 2**17 + 32}, "CUDA takes 131072"),
    "webgpu head": ("webgpu", attention(1032), "too wide for this GPU"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_past_a_limit_is_refused(name, tmp_path):
    device, parts, cause = GRAPHS[name]
    width, layers = parts.get("width", 4), parts.get("layers", 1)
    embed, head = node("embedding", "tokens", "x", weight="table"), node("linear", "x", "logits", weight="table")
    document = document_of([embed], parts["block"], [head], parts.get("slots", []), vocab=2, d=width, layers=layers)
    tensors = {"table": np.ones((2, width))} | ({"gain": np.ones(4)} if "gain" in str(parts) else {})
    path = write_model(tmp_path / "model.gguf", document, tensors)
    assert cause in refusal("inspect", path, "--device", device, "--memory", "8GB", preexec_fn=cap)
