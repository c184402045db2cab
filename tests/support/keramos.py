"""Writes keramos files, and runs their documents in float64, a whole sequence at a time, as the specification reads."""

import itertools
import json
import math
import re

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from support.gguf_models import finish_gguf

MARKERS = ["<unk>", "<|endoftext|>", "<|user|>", "<|assistant|>"]
STATE_TOKENS = 2


def write_model(path, document, tensors, embedded=True, tokenizer=False, **keys):
    """Each of `keys` goes under `paperkiln.`."""
    writer = gguf.GGUFWriter(path, "paperkiln")
    if "weight_index" in document["block"]:
        keys = {"block_count": max(document["block"]["weight_index"]["per_layer"]) + 1} | keys
    if has_state_tokens := "state_weight" in document["embed"]["nodes"][0]:
        keys = {"state_tokens.k": STATE_TOKENS} | keys
    if has_state_tokens or tokenizer:
        tokens = MARKERS + sorted(ByteLevel.alphabet()) if has_state_tokens else ["a", "b"]
        tokens += [f"ab{i}" for i in range(document["model"]["vocab"] - len(tokens) - 1)] + ["ab"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(tokens)
        writer.add_token_types([3 if token in MARKERS else 1 for token in tokens])
        writer.add_token_merges(["a b"])
    if embedded:
        keys = {"ir": json.dumps(document), "ir_version": document["ir_version"]} | keys
    for key, value in keys.items():
        (writer.add_string if isinstance(value, str) else writer.add_uint32)(f"paperkiln.{key}", value)
    for name, tensor in tensors.items():
        writer.add_tensor(name, np.ascontiguousarray(tensor, np.float32))
    finish_gguf(writer)
    return path


def node(op, reads, out, **attributes):
    return {"op": op, "in": reads.split(), "out": out.split() if " " in out else out, **attributes}


def document_of(embed, block, head, slots, vocab, d, layers=1, ctx=256):
    return {
        "ir_version": 1,
        "family_hint": "test",
        "model": {"vocab": vocab, "d": d, "n_layers": layers, "ctx": ctx, "dtype": "f32"},
        "embed": {"nodes": embed},
        "block": {"repeat": layers, "state": slots, "nodes": block},
        "head": {"nodes": head},
    }


def cache_slot(node):
    width = node.get("head_dim") or node["kv_rank"] + node["qk_rope"]
    sizes = {"kv_heads": node.get("kv_heads", 1), "head_dim": width, "max_len": 256}
    return {"name": node["state"], "kind": "kv", **sizes} | {key: node[key] for key in ("heads", "window", "sinks")}


def recurrent_slot(node, **shapes):
    started = [body.split("[")[0].strip() for body in node.get("init", [])]
    tensors = [{"name": name, "shape": shapes[name], "init": "body" if name in started else 0} for name in shapes]
    return {"name": node["state"], "kind": "recurrent", "op": node["op"], "dtype": "f32", "tensors": tensors}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def rms(x, eps):
    return np.sqrt((x * x).mean(-1, keepdims=True) + eps)


FUNCTIONS = {"exp": np.exp, "tanh": np.tanh, "sigmoid": sigmoid, "max": np.maximum, "min": np.minimum}
FUNCTIONS |= {"where": lambda a, b, c: np.where(a > 0, b, c), "rowmean": lambda x: x.mean(-1, keepdims=True)}


class Interpreter:
    """Makes up each tensor when a node first reads it. A linear's `_rows`, or else its name, says how wide it is."""

    def __init__(self, document):
        self.document, self.tensors, self.random = document, {}, np.random.default_rng(3)
        self.vocab, self.d = document["model"]["vocab"], document["model"]["d"]

    def tensor(self, name, *shape, mean=0.0):
        name = name.replace("{i}", str(self.layer))
        if name not in self.tensors:
            deviation = 0.3 if len(shape) == 1 else 1 if "embd" in name or "table" in name else shape[-1] ** -0.5
            deviation /= 2 if "decay" in name else 1
            self.tensors[name] = self.random.normal(mean, deviation, shape).astype(np.float32)
        return self.tensors[name].astype(np.float64)

    def run(self, tokens):
        self.tokens, self.layer = np.array(tokens), None
        values = {"tokens": self.tokens, "pos": np.arange(len(tokens))}
        self.section(self.document["embed"]["nodes"], values, 0)
        block = self.document["block"]
        route = block["nodes"][0] if block["nodes"][0]["op"] == "depth_route" else None
        steps = route["step"]["per_layer"] if route else [-1] * block["repeat"]
        for step, group in itertools.groupby(range(block["repeat"]), steps.__getitem__):
            if step == 0:
                chances = softmax(values["x"] @ self.tensor(route["weight"], route["n_rec"], self.d).T)
            rows = np.flatnonzero(chances.argmax(-1) >= step) if step >= 0 else None
            inner = values if rows is None else {"x": values["x"][rows], "pos": rows}
            for i in group:
                self.layer = block.get("weight_index", {"per_layer": range(i + 1)})["per_layer"][i]
                self.section(block["nodes"][bool(route) :], inner, i)
            if rows is not None:
                values["x"][rows] += chances.max(-1)[rows, None] * (inner["x"] - values["x"][rows])
        self.section(self.document["head"]["nodes"], values, 0)
        return values["logits"]

    def section(self, nodes, values, i):
        self.positions = values["pos"]
        for written in nodes:
            node = {k: v["per_layer"][i] if isinstance(v, dict) and "per_layer" in v else v for k, v in written.items()}
            if node.get("apply", True):
                result = getattr(self, node["op"])(node, *(values[name] for name in node["in"]))
                values |= (
                    {node["out"]: result} if isinstance(node["out"], str) else zip(node["out"], result, strict=True)
                )

    def biased(self, node, y):
        return y + self.tensor(node["bias"], y.shape[1]) if node.get("bias") else y

    def embedding(self, node, tokens):
        tables = [self.tensor(node["weight"], self.vocab, self.d)]
        tables += [self.tensor(node["state_weight"], STATE_TOKENS, self.d)] if "state_weight" in node else []
        return np.concatenate(tables)[tokens]

    def pos_embedding(self, node, x, pos):
        return x + self.tensor(node["weight"], self.document["model"]["ctx"], self.d)[pos]

    def linear(self, node, x):
        factor = 3 if "qkv" in node["weight"] else 2 if re.search("_up|_gate", node["weight"]) else 1
        rows = node.get("_rows", self.vocab if node["out"] == "logits" else factor * self.d)
        return self.biased(node, x @ self.tensor(node.get("tied_to", node["weight"]), rows, x.shape[1]).T)

    def scale(self, node, x):
        return self.biased(node, x * self.tensor(node["weight"], x.shape[1], mean=1))

    def split(self, node, x):
        parts = np.split(x.reshape(len(x), node.get("groups", 1), -1), np.cumsum(node["sizes"])[:-1], -1)
        return [part.reshape(len(x), -1) for part in parts]

    def rmsnorm(self, node, x):
        groups = x.reshape(len(x), -1, node.get("group", x.shape[1]))
        gain = self.tensor(node["weight"], groups.shape[2], mean=1) + node.get("weight_offset", 0)
        return (groups / rms(groups, node["eps"]) * gain).reshape(x.shape)

    def layernorm(self, node, x):
        return self.biased(node, self.rmsnorm(node, x - x.mean(-1, keepdims=True)))

    def gelu(self, node, x):
        if node["approx"] == "none":
            return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))

    def silu(self, node, x):
        return x * sigmoid(x)

    def sigmoid(self, node, x):
        return sigmoid(x)

    def relu(self, node, x):
        return np.maximum(x, 0)

    def add(self, node, x, y):
        return x + y

    def sub(self, node, x, y):
        return x - y

    def mul(self, node, x, y):
        return x * y

    mul_col = mul

    def affine(self, node, x):
        return x * node["scale"] + node["shift"]

    def rms_row(self, node, x):
        return rms(x, node["eps"])

    def expr(self, node, *inputs):
        return eval(node["expr"].replace("^", "**"), FUNCTIONS | dict(zip("xabc", inputs, strict=False)))

    def rope(self, node, q, k, pos):
        """Of whole heads, with interleaved pairs."""
        width = node["head_dim"]
        turns = np.exp(1j * pos[:, None, None] * node["theta"] ** (-np.arange(0, width, 2) / width))
        pairs = [np.ascontiguousarray(x).view(complex).reshape(len(x), -1, width // 2) for x in (q, k)]
        return [(x * turns).reshape(len(x), -1).view(float) for x in pairs]

    def shares(self, node, scores):
        """The softmax of [heads, queries, keys], over the keys that each query sees."""
        p, j = self.positions[:, None], self.positions[None]
        seen = (j <= p) & ((node["window"] == 0) | (j < node["sinks"]) | (j > p - node["window"]))
        if node.get("mask") == "turn_state":
            block = [self.vocab + i for i in range(STATE_TOKENS)]
            ends = [self.tokens[max(0, at - STATE_TOKENS) : at].tolist() == block for at in self.positions]
            seen &= (np.cumsum(ends)[p] == np.cumsum(ends)[j]) | (self.tokens[j] >= self.vocab)
        return softmax(np.where(seen, scores, -np.inf))

    def attention(self, node, q, k, v):
        heads, width = node["heads"], node["head_dim"]
        q = q.reshape(-1, heads, width)
        k, v = (x.reshape(len(x), -1, width).repeat(heads // node["kv_heads"], 1) for x in (k, v))
        distance = np.maximum(self.positions[:, None] - self.positions[None], 0)
        keys = values = np.zeros((*distance.shape, width))
        if relative := node.get("relative_kv"):
            rows = np.minimum(distance, relative["max_distance"])
            keys, values = (
                self.tensor(relative[x], relative["max_distance"] + 1, width)[rows] for x in ("key", "value")
            )
        scores = (np.einsum("phe,jhe->hpj", q, k) + np.einsum("phe,pje->hpj", q, keys)) * node["scale"]
        if cap := node.get("softcap"):
            scores = cap * np.tanh(scores / cap)
        if bias := node.get("position_bias"):
            buckets = np.array(bias["buckets"])[np.minimum(distance, len(bias["buckets"]) - 1)]
            scores += self.tensor(bias["weight"], max(bias["buckets"]) + 1, heads)[buckets].transpose(2, 0, 1)
        shares = self.shares(node, scores)
        return (np.einsum("hpj,jhe->phe", shares, v) + np.einsum("hpj,pje->phe", shares, values)).reshape(len(q), -1)

    def mla_attention(self, node, qn, qr, c, kr):
        """Decompressed, as in the paper."""
        heads, rank = node["heads"], node["kv_rank"]
        keys = np.einsum("hrn,jr->jhn", self.tensor(node["k_b"], heads, rank, node["qk_nope"]), c)
        values = np.einsum("hvr,jr->jhv", self.tensor(node["v_b"], heads, node["v_head_dim"], rank), c)
        scores = np.einsum("phn,jhn->hpj", qn.reshape(len(c), heads, -1), keys)
        scores += np.einsum("phe,je->hpj", qr.reshape(len(c), heads, -1), kr)
        return np.einsum("hpj,jhv->phv", self.shares(node, scores * node["scale"]), values).reshape(len(c), -1)

    def moe_ffn(self, node, x):
        count, d = node["n_experts"], self.d
        logits = x @ self.tensor(node["router"], count, d).T
        scores = sigmoid(logits) if node.get("scoring") == "sigmoid" else softmax(logits)
        ranks = scores + (self.tensor(node["selection_bias"], count) if "selection_bias" in node else 0)
        if groups := node.get("groups"):
            strength = np.sort(ranks.reshape(len(x), groups["n"], -1))[..., -2:].sum(-1)
            kept = strength >= np.sort(strength)[:, [-groups["top"]]]
            ranks = np.where(kept.repeat(count // groups["n"], 1), ranks, -np.inf)
        gates = np.where(ranks >= np.sort(ranks)[:, [-node["top_k"]]], scores, 0)
        gates /= gates.sum(-1, keepdims=True) if node["gate_norm"] == "renorm" else 1
        gate, up = (x @ self.tensor(node["experts"][name], count, 24, d).mT for name in ("gate", "up"))
        outputs = (gate * sigmoid(gate) * up) @ self.tensor(node["experts"]["down"], count, d, 24).mT
        return np.einsum("te,etd->td", gates, outputs)

    def list(self, node, *items):
        return items

    def append(self, node, items, item):
        return (*items, item)

    def depth_attend(self, node, items, *extras):
        sources = np.stack([*items, *extras], 1)
        shares = softmax(sources / rms(sources, node["eps"]) @ self.tensor(node["weight"], self.d))
        return np.einsum("ts,tsd->td", shares, sources)

    def linear_attention(self, node, q, k, v):
        q, k = (np.where(x > 0, x + 1, np.exp(x)) for x in (q, k))
        return q * np.cumsum(k * v, 0) / np.maximum(np.cumsum(k, 0), node["den_floor"])

    def ssm_scan(self, node, u):
        n = node["n"]
        a, b, c = self.tensor(node["a"], n, n), self.tensor(node["b"], n), self.tensor(node["c"], n)
        states = itertools.accumulate(b * u, lambda state, row: a @ state + row)
        return c * np.array([*states]) + self.tensor(node["d"], 1) * u

    def conv1d_causal(self, node, x):
        taps = self.tensor(node["weight"], node["channels"], node["kernel"])
        padded = np.pad(x, ((node["kernel"] - 1, 0), (0, 0)))
        return self.biased(node, sum(taps[:, i] * padded[i : i + len(x)] for i in range(node["kernel"])))

    def selective_scan(self, node, x, dt, b, c):
        rate, state, rows = self.tensor(node["a"], node["channels"], node["d_state"], mean=-3), 0, []
        for t, step in enumerate(np.log1p(np.exp(dt))):
            state = state * np.exp(step[:, None] * rate) + np.outer(x[t] * step, b[t])
            rows.append(state @ c[t])
        return np.array(rows) + self.tensor(node["d"], node["channels"]) * x

    def recurrence(self, node, *inputs):
        """Without weights, starting bodies, or reads outside an array."""

        def declared(text):
            name, indices = re.match(r"(\w+)\[(.*?)\]", text).groups()
            return name, indices.split(","), [node["index"][index] for index in indices.split(",")]

        def assigned(text):
            name, indices, shape = declared(text)
            body = re.sub(r"sum\((\w+),", lambda m: f"total({node['index'][m[1]]}, lambda {m[1]}:", text.split("=")[1])
            return {name: np.zeros(shape) + eval(body, names | dict(zip(indices, np.indices(shape), strict=True)))}

        names, rows = FUNCTIONS | {"total": lambda size, term: sum(map(term, range(size)))}, []
        names |= {name: np.zeros(shape) for name, _, shape in map(declared, node["update"])}
        for row in zip(*inputs, strict=True):
            names |= {
                name: x.reshape(shape) for (name, _, shape), x in zip(map(declared, node["inputs"]), row, strict=True)
            }
            for text in node.get("let", []):
                names |= assigned(text)
            names |= {name: x for text in node["update"] for name, x in assigned(text).items()}
            rows += [x.flatten() for x in assigned(node["readout"]).values()]
        return np.array(rows)
