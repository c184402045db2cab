#!/usr/bin/env python3
"""Time every storage type, or every family, at a small and a large shape, to find the slowest.

    sweep.py types [--device cuda] [--layers 32]     qwen3-0.6b, and some layers of llama-3.1-8b. Needs numpy alone
    sweep.py families                                four layers, 512 and 2,048 wide, at q4_k_m. Needs Transformers

Families differ in their work, so their table has the rates of the whole model: operations in prefill, bytes in decode.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import shape_model

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
EXPERTS = {"num_experts": 16, "num_local_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 512}
# What each model_type needs besides its sizes. The rest is Transformers' default.
FAMILIES: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("llama", "qwen2", "qwen3", "gemma2", "granite", "phi3", "olmo2", "starcoder2", "mamba")},
    **{name: {} for name in ("gpt2", "gpt_neox")},
    **{name: EXPERTS | {"intermediate_size": 512} for name in ("mixtral", "qwen3_moe", "gpt_oss")},
    "gemma3_text": {"layer_types": [SLIDING] * 3 + [FULL]},
    "gemma4_text": {"layer_types": [SLIDING] * 3 + [FULL], "vocab_size_per_layer_input": 8192},
    "qwen3_5_text": {"linear_num_value_heads": 16},
    "deepseek_v3": EXPERTS | {"n_routed_experts": 16, "n_group": 4, "topk_group": 2, "first_k_dense_replace": 1},
    "granitemoehybrid": {"layer_types": [LINEAR] * 3 + [FULL], "num_local_experts": 0, "mamba_n_heads": 16},
    "lfm2": {"layer_types": ["conv"] * 3 + [FULL]},
}


def bench(args: argparse.Namespace, model: Path, *options: str) -> Any:
    """The report, or None if Ingot refuses the model."""
    sizes = [f"--prompt={args.prompt}", f"--generate={args.generate}", f"--repeats={args.repeats}"]
    command = [args.program, "bench", model, f"--device={args.device}", "--json", *sizes, *options]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    return json.loads(result.stdout) if result.returncode == 0 else None


def type_cells(args: argparse.Namespace, kind: str, shape: shape_model.Shape, folder: Path) -> list[float]:
    shape_model.write(str(folder / "model.gguf"), shape, kind)
    report = bench(args, folder / "model.gguf")
    return [report[f"{work}_tokens_per_second"] if report else float("nan") for work in ("prefill", "decode")]


def family_cells(args: argparse.Namespace, family: str, width: int, folder: Path) -> list[float]:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    heads = width // 128
    sizes = {"hidden_size": width, "intermediate_size": width * (2 if family == "mamba" else 3), "vocab_size": 8192}
    sizes |= {"num_hidden_layers": 4, "num_attention_heads": heads, "pad_token_id": 0, "bos_token_id": 1}
    sizes |= {"num_key_value_heads": heads // (1 if family in ("deepseek_v3", "gpt_neox") else 4), "eos_token_id": 2}
    config = AutoConfig.for_model(family, **sizes | FAMILIES[family])
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    model = model.bfloat16().to_empty(device="cpu")
    model.tie_weights()
    pool = (0.02 * torch.randn(100_003)).bfloat16()
    for weight in model.state_dict().values():
        weight.copy_(pool.repeat(weight.numel() // len(pool) + 1)[: weight.numel()].view(weight.shape))
    model.save_pretrained(folder)
    if not (report := bench(args, folder, "--quantize=q4_k_m", "--profile")):
        return [float("nan")] * 2

    def rate(work: str, amount: str) -> float:
        kernels = report["profile"][work]
        return float(sum(kernel[amount] for kernel in kernels) / sum(kernel["seconds"] for kernel in kernels) / 1e9)

    return [rate("prefill", "operations"), rate("decode", "bytes")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("subject", choices=["types", "families"])
    parser.add_argument("--only", nargs="+", help="time only these")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build" / "bin" / "ingot")
    parser.add_argument("--device", default="cpu")
    for name, default in (("layers", 2), ("prompt", 128), ("generate", 16), ("repeats", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    shapes = [shape_model.SHAPES["qwen3-0.6b"], replace(shape_model.SHAPES["llama-3.1-8b"], layers=args.layers)]
    of_types = args.subject == "types"

    units = ("tokens/s", "tokens/s") if of_types else ("GOP/s", "GB/s")
    print("| | Small: prefill, {0} | decode, {1} | Large: prefill, {0} | decode, {1} |".format(*units))
    print("|---|---|---|---|---|")
    for name in args.only or (shape_model.TYPES if of_types else FAMILIES):
        cells = []
        for shape, width in zip(shapes, (512, 2048), strict=True):
            with tempfile.TemporaryDirectory() as text:
                folder = Path(text)
                cells += type_cells(args, name, shape, folder) if of_types else family_cells(args, name, width, folder)
        print(f"| {name} | {' | '.join(f'{cell:,.0f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
