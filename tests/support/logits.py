"""Logits from Ingot and from Transformers, and how far apart two sets of them are."""

import functools
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.program import ingot, ingot_json

GPUS = ["cuda", "webgpu"]
DEVICES = ["reference", "cpu", *GPUS]
# The mean KL divergence that a tuned backend may have from exact arithmetic on the same weights.
QUANTISED_KL, SIXTEEN_BIT_KL = 0.003, 0.0005


@functools.cache
def devices():
    return {device["name"]: device for device in ingot_json("devices", "--json")["devices"]}


def require_device(name, quick=False):
    """A software adapter takes seconds to compile a model's kernels, so usually it runs only the `quick` tests."""
    if not devices()[name]["usable"]:
        pytest.skip(f"no {name} device")
    if "in software" in devices()[name]["description"] and not quick and not os.environ.get("INGOT_SLOW_TESTS"):
        pytest.skip("set INGOT_SLOW_TESTS=1 to run it on a software adapter")


def ingot_logits(model, tokens, device, *options, quick=False, **keywords):
    require_device(device, quick)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "logits.npy"
        ids = ",".join(map(str, tokens))
        ingot("logits", model, "--tokens", ids, "--out", out, "--device", device, *options, **keywords)
        return np.load(out)


def transformers_logits(model, tokens):
    import torch

    with torch.no_grad():
        return model(torch.tensor([list(tokens)]), use_cache=False).logits[0].float().numpy()


def kl_divergences(expected, actual):
    """At each position, in nats."""
    import torch

    assert expected.shape == actual.shape
    p, q = (torch.tensor(logits).double().log_softmax(-1) for logits in (expected, actual))
    return (p.exp() * (p - q)).sum(-1).numpy()


def assert_kl_within(expected, actual, bound):
    divergences = kl_divergences(expected, actual)
    mean, tail = divergences.mean(), np.percentile(divergences, 99)
    print(f"KL: mean {mean:.2g}, 99th percentile {tail:.2g}")
    assert mean < bound
    assert tail < 10 * bound


def assert_same_logits(expected, actual, share=0.001):
    """Every logit is within this share of their deviation."""
    assert expected.shape == actual.shape
    error = np.abs(actual - expected).max() / expected.std()
    print(f"largest error: {error:.2g} of the deviation")
    assert error < share
