"""Drafts never change the output, so these look at how many were right."""

import copy

import gguf
import numpy as np
import pytest
import torch
from support.families import case_model, saved_case
from support.gguf_models import Qwen35
from support.logits import DEVICES, require_device
from support.program import ingot_json, refusal
from support.public_data import hub_model
from support.scripted_models import scripted_model
from support.seeded_models import byte_tokenizer, edit_tensors

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Head(torch.nn.Module):
    """Qwen3.5's multi-token prediction, from Transformers' own layers, which has no class for it."""

    def __init__(self, model):
        super().__init__()
        body, width = model.model, model.config.hidden_size
        self.fc = torch.nn.Linear(2 * width, width, bias=False)
        self.pre_fc_norm_embedding, self.pre_fc_norm_hidden, self.norm = (copy.deepcopy(body.norm) for _ in range(3))
        self.layers = torch.nn.ModuleList([copy.deepcopy(body.layers[-1])])
        generator = torch.Generator().manual_seed(1)
        for weight in self.parameters():
            noise = torch.randn(weight.shape, generator=generator)
            weight.data = 0.3 * noise if weight.dim() == 1 else noise / weight.shape[-1] ** 0.5

    def forward(self, body, hidden, following):
        count = hidden.shape[1]
        parts = [self.pre_fc_norm_embedding(body.embed_tokens(following)), self.pre_fc_norm_hidden(hidden)]
        x = self.fc(torch.cat(parts, -1))
        turns = body.rotary_emb(x, torch.arange(count).expand(3, 1, count))
        mask = torch.full((1, 1, count, count), -torch.inf).triu(1)
        return self.norm(self.layers[0](x, position_embeddings=turns, attention_mask=mask))


@torch.no_grad()
def drafts_of(model, head, prompt, first):
    hidden, tokens = model.model(torch.tensor([prompt])).last_hidden_state, [*prompt, first]
    for _ in range(2):
        predicted = head(model.model, hidden, torch.tensor([tokens[1:]]))[:, -1:]
        hidden = torch.cat([hidden, predicted], 1)
        tokens.append(int(model.lm_head(predicted).argmax()))
    return tokens[-2:]


def write_with_head(model, head, path):
    """As llama.cpp's converter lays it out: one more block."""
    own = {"fc": "eh_proj", "pre_fc_norm_embedding": "enorm", "pre_fc_norm_hidden": "hnorm", "norm": "shared_head_norm"}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN35, 5)

    class WithHead(Qwen35):
        def add_tokenizer(self, writer):
            vocabulary = byte_tokenizer().get_vocab()
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre("qwen2")
            writer.add_token_list([*sorted(vocabulary, key=vocabulary.get), "ĀĀ"])
            writer.add_token_merges(["Ā Ā"])

        def tensors(self):
            tensors = super().tensors()
            for name, weight in head.state_dict().items():
                module = name.removesuffix(".weight")
                stored = (
                    f"blk.4.nextn.{own[module]}"
                    if module in own
                    else names.get_name(f"model.{module}".replace(".0.", ".4."))
                )
                tensors[f"{stored}.weight"] = weight.numpy() + (weight.dim() == 1)
            return tensors

    return WithHead(model, "qwen35").write(path, block_count=5, nextn_predict_layers=1)


@pytest.fixture(scope="module")
def with_head(tmp_path_factory):
    model, folder = case_model("qwen35"), tmp_path_factory.mktemp("mtp")
    head = Head(model)
    model.model.norm.weight.data = (1 + model.model.norm.weight.data) / 20 - 1  # so that biases outweigh the logits
    model.save_pretrained(folder)
    edit_tensors(folder, lambda tensors: tensors | {f"mtp.{name}": value for name, value in head.state_dict().items()})
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    return model, head, {"safetensors": folder, "gguf": write_with_head(model, head, folder.parent / "mtp.gguf")}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", ["safetensors", "gguf"])
def test_the_models_own_head_drafts_what_its_definition_gives(with_head, layout, device):
    require_device(device)
    model, head, paths = with_head
    random, checked = np.random.default_rng(0), 0
    for length in (2, 9, 20, 40, 90, 150):
        text = "".join(random.choice(list("abcdefghijklmnopqrstuvwxyz"), length))
        answer = [100 + length, *drafts_of(model, head, byte_tokenizer().encode(text).ids, 100 + length)]
        if len(set(answer)) < 3 or {2, 256, 257, 258} & set(answer):
            continue
        # Biases and penalties make the model give just what the head should draft.
        forcing = [f"--logit-bias={token}={1000 - 65 * place}" for place, token in enumerate(answer)]
        forcing += ["--presence-penalty", 100, "--frequency-penalty", 100, "--temperature", 0, "--kv", "f32"]
        options = ["--raw", "-p", text, "-n", 4, "--json", "--draft", "mtp", "--device", device, "--threads", 1]
        result = ingot_json("run", paths[layout], *options, *forcing)
        assert (result["tokens"][:3], result["drafted_tokens"], result["accepted_tokens"]) == (answer, 2, 2)
        checked += 1
    assert checked >= 4


def test_an_edit_of_real_text_is_drafted_and_unchanged():
    text = "".join(f"    item_{name} = load('{name}.txt')\n" for name in ("alpha", "beta", "gamma", "delta"))
    options = ["--raw", "-p", f"{text}\n# Again:\n{text[:50]}", "-n", 30, "--temperature", 0.3, "--seed", 1, "--json"]
    plain, drafted = (ingot_json("run", hub_model(SMALL), *options, "--draft", draft) for draft in ("off", "auto"))
    assert drafted["tokens"] == plain["tokens"]
    assert plain["drafted_tokens"] == 0 and drafted["accepted_tokens"] >= 10


def test_a_drafter_that_cannot_serve_is_refused(tmp_path):
    assert "no multi-token prediction head" in refusal("inspect", saved_case("qwen35")[0], "--draft", "mtp")
    other = scripted_model(tmp_path / "other", {})
    assert "no multi-token prediction head of the family llama" in refusal("inspect", other, "--draft", "mtp")
    assert "another vocabulary" in refusal("inspect", hub_model(SMALL), "--draft", other)
