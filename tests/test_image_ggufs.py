"""Vision towers in mmproj files: written by `convert`, read by llama.cpp too, and found beside their models."""

import shutil
import subprocess

import gguf
import pytest
from support.llama_cpp import tool
from support.logits import assert_same_logits, ingot_logits
from support.program import ingot, ingot_json, refusal
from support.vision_models import picture, seeing

# Sizes that neither engine resizes.
IMAGES = {"qwen35": picture(160, 96), "gemma3": picture(168, 168)}


@pytest.fixture(scope="module", params=IMAGES)
def converted(request, tmp_path_factory):
    model, folder = seeing(request.param), tmp_path_factory.mktemp("converted")
    ingot("convert", model.folder, folder / "seer-f32.gguf", "--type", "f32", "--mmproj-type", "f32")
    IMAGES[request.param].save(folder / "image.png")
    return model, folder, IMAGES[request.param]


def test_a_converted_model_gives_transformers_logits(converted):
    model, folder, image = converted
    tokens, options = model.tokens("See ", image, " here"), ["--kv", "f32", "--image", folder / "image.png"]
    assert_same_logits(model.logits(tokens, [image]), ingot_logits(folder, tokens, "cpu", *options))


def test_llama_cpp_answers_from_the_converted_files_as_transformers_does(converted):
    model, folder, image = converted
    tokens, answer = model.chat_tokens(image, "Well?"), []
    for _ in range(6):
        answer.append(int(model.logits(tokens + answer, [image])[-1].argmax()))
    files = [
        "-m",
        folder / "seer-f32.gguf",
        "--mmproj",
        folder / "mmproj-seer-f32.gguf",
        "--image",
        folder / "image.png",
    ]
    gap = "\n\n" if model.spelt(image)[0] == "\n" else ""  # which llama.cpp leaves out
    options = [
        "-p",
        f"{gap}<__media__>{gap}Well?",
        "-n",
        "6",
        "--temp",
        "0",
        "--jinja",
        "-t",
        "1",
        "-c",
        "256",
        "--no-warmup",
    ]
    result = subprocess.run([tool("llama-mtmd-cli"), *files, *options], capture_output=True)
    assert result.returncode == 0, result.stderr[-2000:]
    assert (
        model.tokenizer.decode(answer, skip_special_tokens=False).strip()
        == result.stdout.decode(errors="replace").strip()
    )


def test_the_tower_has_16_bits_by_default(tmp_path):
    ingot("convert", seeing("qwen35").folder, tmp_path / "seer.gguf", "--type", "q8_0")
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(tmp_path / "mmproj-seer.gguf").tensors}
    assert (types["v.blk.0.attn_qkv.weight"], types["mm.0.weight"], types["v.post_ln.weight"]) == ("F16", "F16", "F32")


def test_only_a_models_own_mmproj_file_is_taken(converted, tmp_path):
    _, folder, _ = converted
    path, image = (
        shutil.copy(folder / "seer-f32.gguf", tmp_path / "Seer-4B-Q8_0.gguf"),
        ["--image", folder / "image.png"],
    )
    projector = shutil.copy(folder / "mmproj-seer-f32.gguf", tmp_path / "mmproj-Seer-9B-F16.gguf")
    assert "--mmproj" in refusal("inspect", path, *image)
    assert "clip.projector_type" in refusal("inspect", path, *image, "--mmproj", path)
    assert ingot_json("inspect", path, "--json", *image, "--mmproj", projector)["images"]
    for name in ("mmproj-model-f16.gguf", "mmproj-BF16.gguf", "seer-4b.mmproj-Q8_0.gguf"):
        projector = projector.rename(tmp_path / name)
        assert ingot_json("inspect", path, "--json", *image)["images"]


def test_a_cache_folder_serves_no_other_mmproj_file(converted, tmp_path):
    _, folder, _ = converted
    prompt = ["--image", folder / "image.png", "-p", "Say more. " * 12, "-n", 1]
    command = ["run", folder / "seer-f32.gguf", *prompt, "--json", "--threads", 1, "--cache-folder", tmp_path / "cache"]
    assert [ingot_json(*command)["cached_tokens"] > 0 for _ in range(2)] == [False, True]
    other = shutil.copy(folder / "mmproj-seer-f32.gguf", tmp_path)
    assert ingot_json(*command, "--mmproj", other)["cached_tokens"] == 0
