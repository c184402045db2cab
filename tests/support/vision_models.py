"""Seeded models that read images, in their published layouts, and what Transformers makes of a prompt for them."""

import functools
import io
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.models.gemma3.image_processing_pil_gemma3 import Gemma3ImageProcessorPil
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from support.families import CASES, scratch_folder
from support.seeded_models import SMALL, byte_tokenizer, randomise

START, PLACEHOLDER, END = 259, 260, 261
HALVES = {"image_mean": [0.5, 0.4, 0.6], "image_std": [0.5, 0.3, 0.4]}
UNTIED = {"tie_word_embeddings": False}  # or the likeliest token would be the last one, whatever the image
TOWER = {"hidden_size": 48, "intermediate_size": 80}
TEMPLATE = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}
{{- 'MARKER' if part.type == 'image' else part.text }}{% endfor %}{% endif %}<|im_end|>
{% endfor %}<|im_start|>assistant{{ '\\n' }}"""


def picture(width, height, seed=0):
    """Waves of colour under noise, so that a wrong place or a wrong filter both show."""
    random, (y, x) = np.random.default_rng(seed), np.indices((height, width, 1))[:2]
    waves = np.sin(x * random.uniform(0, 0.2, 3) + y * random.uniform(0, 0.2, 3))
    return Image.fromarray(np.uint8(127 + 90 * waves + random.uniform(-37, 37, waves.shape)))


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


class Seeing:
    def __init__(self, model_type, text, **settings):
        torch.manual_seed(0)
        settings = json.loads(json.dumps({"text_config": SMALL | CASES[text][1] | UNTIED, **settings}))
        config = AutoConfig.for_model(model_type, **settings, **UNTIED)
        self.model = randomise(AutoModelForImageTextToText.from_config(config, dtype=torch.float32).eval())
        for name, weight in self.model.named_parameters():
            if "patch_embed" in name and weight.dim() > 1:
                weight.data /= weight[0].numel() ** 0.5
        self.model.generation_config.eos_token_id = None
        self.tokenizer = byte_tokenizer()
        self.tokenizer.add_special_tokens([*self.spellings])
        self.folder = Path(scratch_folder().name) / f"seeing-{text}"
        config.save_pretrained(self.folder)
        self.processor.save_pretrained(self.folder)
        tensors = {self.published(name): x for name, x in self.model.state_dict().items()}
        save_file(tensors, self.folder / "model.safetensors")
        self.tokenizer.save(str(self.folder / "tokenizer.json"))
        (self.folder / "chat_template.jinja").write_text(TEMPLATE.replace("MARKER", self.marker))

    def published(self, name):
        return name

    def tokens(self, *parts):
        """Of texts and images."""
        return self.tokenizer.encode("".join(x if isinstance(x, str) else self.spelt(x) for x in parts)).ids

    def chat_tokens(self, *parts):
        return self.tokens("<|im_start|>user\n", *parts, "<|im_end|>\n<|im_start|>assistant\n")

    @torch.no_grad()
    def logits(self, tokens, images):
        ids, inputs = torch.tensor([tokens]), self.processor(images, return_tensors="pt")
        inputs.pop("num_crops", None)
        types = {self.type_ids: (ids == PLACEHOLDER).int()}
        return self.model(ids, **inputs, **types, use_cache=False).logits[0].numpy()


class Qwen35(Seeing):
    spellings = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
    marker, type_ids = "".join(spellings), "mm_token_type_ids"

    def __init__(self):
        size = {"shortest_edge": 64 * 64, "longest_edge": 256 * 256}
        self.processor = Qwen2VLImageProcessorPil(patch_size=16, size=size, **HALVES)
        tower = TOWER | {"depth": 2, "num_heads": 2, "num_position_embeddings": 49, "out_hidden_size": 96}
        ids = {"image_token_id": PLACEHOLDER, "vision_start_token_id": START, "vision_end_token_id": END}
        super().__init__("qwen3_5", "qwen35", vision_config=tower, **ids)

    def spelt(self, image):
        count = self.processor.get_number_of_image_patches(image.height, image.width) // 4
        return f"<|vision_start|>{'<|image_pad|>' * count}<|vision_end|>"

    def pixels(self, image):
        """[height, width, 3], normalised."""
        inputs = self.processor([image], return_tensors="np")
        _, rows, columns = inputs["image_grid_thw"][0]
        patches = inputs["pixel_values"].reshape(rows // 2, columns // 2, 2, 2, 3, 2, 16, 16)[:, :, :, :, :, 0]
        return patches.transpose(0, 2, 5, 1, 3, 6, 4).reshape(rows * 16, columns * 16, 3)


class Gemma3(Seeing):
    spellings = ("<start_of_image>", "<image_soft_token>", "<end_of_image>")
    marker, type_ids = "<start_of_image>", "token_type_ids"

    def __init__(self):
        self.processor = Gemma3ImageProcessorPil(size={"height": 168, "width": 168}, **HALVES)
        tower = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 168, "patch_size": 14}
        ids = {"image_token_index": PLACEHOLDER, "boi_token_index": START, "eoi_token_index": END}
        super().__init__(
            "gemma3", "gemma3", vision_config=tower | {"vision_use_head": False}, mm_tokens_per_image=16, **ids
        )

    def published(self, name):
        name = name.removeprefix("model.").replace("language_model.", "language_model.model.")
        name = name.replace("lm_head.", "language_model.lm_head.")
        return name.replace("vision_model.", "").replace("vision_tower.", "vision_tower.vision_model.")

    def spelt(self, image):
        return f"\n\n<start_of_image>{'<image_soft_token>' * 16}<end_of_image>\n\n"

    def pixels(self, image):
        return self.processor([image], return_tensors="np")["pixel_values"][0].transpose(1, 2, 0)


@functools.cache
def seeing(family):
    return {"qwen35": Qwen35, "gemma3": Gemma3}[family]()
