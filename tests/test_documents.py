"""The document language, through --architecture."""

import pytest
from support.families import case_model
from support.logits import assert_same_logits, ingot_logits, transformers_logits
from support.program import ROOT, cap, refusal
from support.seeded_models import TOKENS, seeded_model

ROWS = "x = embed(weights.lm_head)\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    case_model("llama").save_pretrained(folder)
    return folder


@pytest.fixture
def error_of(folder, tmp_path):
    def run(text):
        (tmp_path / "own.model").write_text(text)
        return refusal("inspect", folder, "--architecture", tmp_path / "own.model", preexec_fn=cap)

    return run


@pytest.mark.parametrize(
    "expression",
    [
        "1 + 2 * 3 - 4 / 8",
        "-2 ** 2 + 2 ** -1 + 2 ** 3 ** 2",
        "[-7 // 2, -7 % 3, 1e3, 2.5e-1]",
        "[i * j for i in range(4) if i != 2 for j in range(1, 3)]",
        "[1, 2, 3][-1] + len([1] + [2]) + {'a': 5}['a']",
        "1 if not 2 > 3 and 1 in [0, 1] or 0 else 2",
        "[1 if 'b' not in {'a': 1} else 0, min(3, 4), abs(-2)]",
    ],
)
def test_expressions_mean_what_they_do_in_python(error_of, expression):
    shown = error_of(f"refuse('<', {expression}, '>')").split("< ")[1].split(" >")[0]
    assert eval(shown) == eval(expression)


def test_functions_have_defaults_named_arguments_and_their_own_variables(error_of):
    text = """
x = 1
def f(a, b=2, c=3):
    x = a
    for i in range(9):
        if i == c:
            return x, b + i
p, q = f(5, c=4)
nines = [x for x in [9]]
refuse(p, q, x, config.no.such ?? 7)
"""
    assert ": 5 6 1 7 (" in error_of(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = 1\ny = (2 +\n", "own.model:2: this bracket is never closed"),
        ("if true:\n    x = 1\n  y = 2\n", "own.model:3: this indentation"),
        ("x = 1 2\n", "own.model:1: expected the end of the line, but found '2'"),
        ("\n\nx = y\n", "'y' is not defined"),
        ("x = embed(weights.nothing)\n", "tensor nothing.weight is missing"),
        ("x = linear(3, weights.lm_head)\n", "expected an activation, but found 3"),
        ("x = embed(weights.lm_head, colour=1)\n", "no use for the argument 'colour'"),
        ("def f(x):\n    return x + 'a'\n\nf(1)\n", "own.model:2, from "),
        ("x = reshape(weights.lm_head, [-1, 7])\n", "cannot take the shape [-1, 7]"),
        ("x = take_rows(weights.lm_head, [320])\n", "no row 320 among 320"),
        ("x = split(weights.lm_head, [1, 2])\n", "cannot be cut into 1 times [1, 2]"),
        ("use llama\nembedding = x\n", "both 'logits' and 'embedding'"),
        ("use secrets\n", "no bundled document called 'secrets'"),
        ("ignore('*')\n", "'logits' is missing"),
        ("def f():\n    f()\nf()\n", "nested too deeply"),
        (ROWS + "for i in range(20):\n    x = concat(x, x)\n", "from 1 to 4194304 wide"),
        (ROWS + "for i in range(200000):\n    x += x\n", "more than 100000 ops"),
        (ROWS + "route(concat(x, x, x, x, x, x, x, x, x, x, x), 1)\n", "experts must be from 1 to 1024"),
        (ROWS + "route(x, 33)\n", "chosen must be from 1 to 32"),
        (ROWS + "convolve(x, weights.lm_head)\n", "taps must be from 1 to 64"),
        (ROWS + "b = heads(concat(x, x, x), 288)\nselective_scan(x, x, b, b, vector([1]))\n", "from 1 to 256"),
        ("x = " + "(" * 5000 + "1" + ")" * 5000, "nested more than"),
        ("x = 1" + " + 1" * 5000, "nested more than"),
        ("x = [1]\nfor i in range(99):\n    x = [x, x]\n", "steps"),
        ("x = 'a'\nfor i in range(99):\n    x += x\n", "steps"),
        ("x = embed(weights.lm_head)\nfor i in range(200000):\n    x += 1\n", "ops"),
    ],
    ids=range(26),
)
def test_a_faulty_document_is_refused_with_the_place(error_of, text, cause):
    assert cause in error_of(text)


def test_a_document_saved_on_windows_runs(folder, tmp_path):
    text = (ROOT / "models" / "llama.model").read_text().replace("    ", "\t").replace("\n", "\r\n")
    path = tmp_path / "modèle 1.model"
    path.write_bytes(text.encode("utf-8-sig"))
    expected = transformers_logits(case_model("llama"), TOKENS)
    assert_same_logits(expected, ingot_logits(folder, TOKENS, "reference", "--architecture", path))


def test_the_worked_example_of_the_manual_matches_transformers(tmp_path):
    manual = (ROOT / "docs" / "model-documents.md").read_text()
    (tmp_path / "diff.model").write_text(manual.split("```python\n")[1].split("```")[0])
    model = seeded_model("diffllama", num_attention_heads=8, num_key_value_heads=4)
    model.save_pretrained(tmp_path)
    actual = ingot_logits(tmp_path, TOKENS, "reference", "--architecture", tmp_path / "diff.model")
    assert_same_logits(transformers_logits(model, TOKENS), actual)
