"""Images in the prompt: the files that people have, the towers' arithmetic, and the commands."""

import hashlib
import io
import json
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.families import saved_case
from support.logits import DEVICES, assert_same_logits, ingot_logits
from support.program import ingot_json, refusal
from support.vision_models import HALVES, encoded, picture, seeing

FAMILIES = ["qwen35", "gemma3"]


def image_options(folder, *images):
    paths = [folder / f"image-{i}" for i in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        path.write_bytes(image if isinstance(image, bytes) else encoded(image))
    return [part for path in paths for part in ("--image", path)]


def assert_seen_as(model, files, images, folder):
    """Ingot gives its tower the very pixels of these files that Transformers does of these images."""
    reports = ingot_json("inspect", model.folder, "--json", *image_options(folder, *files))["images"]
    for i, (report, image) in enumerate(zip(reports, images, strict=True)):
        pixels = np.uint8(np.rint((model.pixels(image) * HALVES["image_std"] + HALVES["image_mean"]) * 255))
        assert (report["height"], report["width"]) == pixels.shape[:2], i
        assert report["pixels_sha256"] == hashlib.sha256(pixels.tobytes()).hexdigest(), i


@pytest.mark.parametrize("family", FAMILIES)
def test_pixels_match_at_odd_sizes(family, tmp_path):
    sizes = [(1, 1), (7, 300), (80, 112), (97, 131), (168, 168), (256, 256), (1001, 333), (2000, 11)]
    images = [picture(*size) for size in sizes]
    assert_seen_as(seeing(family), images, images, tmp_path)


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of(width, height, depth, colour, rows, interlaced=0):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def turned(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian, exif[0x112] = endian, orientation
    return exif.tobytes()


def as_viewed(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image)
    return paper


def test_files_as_people_save_them_give_what_a_viewer_shows(tmp_path):
    image, clear = picture(96, 64), picture(96, 64)
    clear.putalpha(picture(96, 64, 1).convert("L"))
    files = [encoded(image.convert(mode)) for mode in ("1", "L", "P")] + [encoded(clear), encoded(clear.convert("LA"))]
    files += [encoded(image.quantize(4), bits=2, transparency=1), encoded(image, exif=turned(6))]
    files += [encoded(image.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")]
    files += [encoded(image, "JPEG", progressive=True), encoded(image, "JPEG", subsampling=0, restart_marker_rows=1)]
    files += [encoded(image, "JPEG", exif=turned(n, "<>"[n % 2])) for n in range(1, 9)]
    pairs = [(file, as_viewed(file)) for file in files]

    pixels, grey, jpeg, png = np.array(image), np.array(image.convert("L")), encoded(image, "JPEG"), encoded(image)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    pairs += [
        (png_of(96, 64, 16, 2, (pixels.astype(int) * 257).astype(">u2")), image),
        (png_of(96, 64, 16, 0, (grey.astype(int) * 257).astype(">u2")), image.convert("L")),
        (png_of(96, 64, 8, 2, [row for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]], 1), image),
        (png[:-12] + chunk(b"eXIf", turned(3)[6:]) + png[-12:], image.rotate(180)),
        (jpeg[:-2], as_viewed(jpeg)),  # without its last marker
        (jpeg + b"a video that a phone appended", as_viewed(jpeg)),
    ]
    assert_seen_as(seeing("qwen35"), *zip(*pairs, strict=True), tmp_path)


def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path):
    image = picture(96, 64)
    png, jpeg, progressive = encoded(image), encoded(image, "JPEG"), encoded(image, "JPEG", progressive=True)
    size = jpeg.index(b"\xff\xc0") + 5
    causes = {encoded(image, kind): kind for kind in ("GIF", "BMP", "TIFF", "WebP")}
    causes |= {b"": "empty", b"hello": "unknown format", png[:40]: "truncated", png[:-100]: "truncated"}
    causes |= {png[:200] + b"!" + png[201:]: "PNG is corrupt", jpeg[:100]: "JPEG is corrupt"}
    causes |= {jpeg[:-300]: "JPEG is corrupt", progressive[: progressive.rindex(b"\xff\xda")]: "JPEG is corrupt"}
    causes |= {png_of(9000, 9000, 8, 2, []): "9000 x 9000", encoded(picture(402, 2)): "200 times"}
    causes |= {jpeg[:size] + struct.pack(">HH", 9000, 9000) + jpeg[size + 4 :]: "64000000 pixels"}
    for file, cause in causes.items():
        message = refusal("run", seeing("qwen35").folder, "-p", "Hi", "-n", 1, *image_options(tmp_path, file))
        assert cause in message and "image-0" in message


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_position_matches_for_one_image_and_several(family, device, tmp_path):
    model, (a, b, c) = seeing(family), (picture(97, 131), picture(333, 70, 5), picture(20, 31, 6))
    for parts in ([a, "What is it?"], ["Compare ", b, " with ", a, c, ", and take care over each one."]):
        images, tokens = [part for part in parts if not isinstance(part, str)], model.tokens(*parts)
        options = ["--kv", "f32", *image_options(tmp_path, *images)]
        runs = [ingot_logits(model.folder, tokens, device, *options, "--chunk", n) for n in (len(tokens), 13, 1)]
        for logits in runs:
            assert_same_logits(model.logits(tokens, images), logits)
            assert device != "cpu" or np.array_equal(runs[0], logits)


@pytest.mark.parametrize("family", FAMILIES)
def test_run_answers_as_transformers_does(family, tmp_path):
    model, images = seeing(family), [picture(97, 131), picture(200, 70, 1)]
    options = ["-n", 8, "--temperature", 0, "--json", "--kv", "f32", *image_options(tmp_path, *images)]
    for flags, tokens in {
        ("-p", "Which?"): model.chat_tokens(*images, "Which?"),
        ("--raw", "-p", f"A{model.marker}B{model.marker}C"): model.tokens("A", images[0], "B", images[1], "C"),
    }.items():
        answer = ingot_json("run", model.folder, *flags, *options)
        assert answer["prompt_tokens"] == len(tokens)
        expected = model.logits(tokens + answer["tokens"][:-1], images)[len(tokens) - 1 :].argmax(-1)
        assert answer["tokens"] == expected.tolist()


def test_what_cannot_be_honoured_is_refused(tmp_path):
    image, out = image_options(tmp_path, picture(64, 64)), ["--out", tmp_path / "x.npy"]
    assert "cannot read images" in refusal("logits", saved_case("llama")[0], "--tokens", "1", *out, *image)
    assert "needs 4 placeholders" in refusal("logits", seeing("qwen35").folder, "--tokens", "1,260", *out, *image)
    folder = shutil.copytree(seeing("gemma3").folder, tmp_path / "model")
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    for key, value in {"do_pan_and_scan": True, "resample": 1, "rescale_factor": 1}.items():
        (folder / "preprocessor_config.json").write_text(json.dumps(settings | {key: value}))
        assert key in refusal("inspect", folder, *image)


def test_a_large_image_is_shrunk_to_the_tokens_allowed(tmp_path):
    options = ["--json", "--image-tokens", 12, *image_options(tmp_path, picture(400, 300))]
    report = ingot_json("inspect", seeing("qwen35").folder, *options)["images"][0]
    assert (report["width"], report["height"], report["tokens"]) == (128, 96, 12)
