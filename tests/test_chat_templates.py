"""Chat templates, against Transformers' own renderer."""

import json
import re

import gguf
import pytest
from support.conversations import REQUESTS, SIMPLE_TOOL, message, tool_round
from support.program import ROOT, attempt, cap, ingot, refusal
from support.public_data import hub_model, truth
from transformers.utils.chat_template_utils import render_jinja_template

DEFAULTS = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>"}
SAMPLES = {
    "messages": [],
    "s": "Straße a-字 o'clock",
    "n": [3, 1, 4, 2],
    "d": {"b": "<é'>🦙\n", "a": [1, 2.0, {}, []], "C": None},
    "rows": [{"k": "b", "v": 2}, {"k": "A", "v": 1, "x": 1}, {"k": "C", "v": 2}],
}
LANGUAGE_CASES = (ROOT / "tests" / "data" / "jinja_cases.txt").read_text().replace("⏎", "\0").splitlines()


def expected(source, request):
    """None where Transformers raises."""
    variables = dict(request)
    try:
        return render_jinja_template([variables.pop("messages")], chat_template=source, **variables)[0][0]
    except Exception:
        return None


def run(template, request, *flags):
    return attempt("template", template, "--request", "/dev/stdin", *flags, stdin=json.dumps(request).encode())


@pytest.fixture
def saved(tmp_path):
    def save(source):
        (tmp_path / "chat.jinja").write_bytes(source.encode())
        return tmp_path / "chat.jinja"

    return save


def rendered(template, request):
    result = run(template, request)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def error_of(template, request=SAMPLES):
    return refusal("template", template, "--request", "/dev/stdin", stdin=json.dumps(request).encode(), preexec_fn=cap)


def trusted_text(template, request):
    """The prompt, with a ? for each run of text from the request; None if the template raises."""
    result = run(template, request, "--json")
    if result.returncode != 0:
        return None
    prompt = json.loads(result.stdout)
    text = prompt["text"].encode()
    for begin, end in reversed(prompt["untrusted"]):
        text = text[:begin] + b"?" + text[end:]
    return text.decode()


def test_real_templates_render_or_raise_as_in_transformers():
    rendered_count = 0
    for path in sorted(truth("templates").glob("*.jinja")):
        for name, request in REQUESTS.items():
            wanted, result = expected(path.read_text(), DEFAULTS | request), run(path, DEFAULTS | request)
            assert result.returncode == (1 if wanted is None else 0), (path.name, name, result.stderr)
            assert result.stdout.decode() == (wanted or ""), (path.name, name)
            rendered_count += wanted is not None
    assert rendered_count > 400


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("case", range(len(LANGUAGE_CASES)))
def test_the_language_agrees_with_jinja(saved, case):
    source = LANGUAGE_CASES[case].replace("\0", "\n")
    assert rendered(saved(source), SAMPLES) == expected(source, SAMPLES)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ nothing.a }}", "'nothing' is undefined"),
        ("{{ 'a' + none }}", "got none"),
        ("{{ 1 < 'a' }}", "got str"),
        ("{{ 1 // 0 }}", "division by zero"),
        ("{{ n.append(1) }}", "'append'"),
        ("{{ n|select|length }}", "generator"),
        ("{{ nothing|tojson }}", "'nothing'"),
        ("{{ n|unheard_of }}", "no filter named 'unheard_of'"),
        ("{{ raise_exception('No ' ~ 1) }}", "No 1"),
        ("{% for x in none %}{% endfor %}", "got none"),
        ("{% set d.a = 1 %}", "namespace"),
        ("{% if 1 %}", "endif"),
        ("{% endfor %}", "endfor"),
        ("{% break %}", "outside a loop"),
        ("{% include 'other' %}", "include"),
        ("{{ 'open }}", "not closed"),
        ("{{ (1 }}", "expected )"),
    ],
)
def test_errors_name_the_line_and_the_cause(saved, source, cause):
    assert expected("\n" + source, SAMPLES) is None
    assert re.search(f"chat.jinja: line 2: .*{re.escape(cause)}", error_of(saved("\n" + source)))


def repeating(start, step, times):
    return (
        f"{{% set ns = namespace(x={start}) %}}{{% for i in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    )


RUNAWAYS = {
    "steps": "{% set r = range(99999) %}{% for a in r %}{{ a in r }}{% endfor %}",
    "recursion": "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "brackets": "{{ " + "(" * 100_000 + " }}",
    "chain": "{{ 1" + " + 1" * 100_000 + " }}",
    "blocks": "{% if 1 %}" * 50_000,
    "deep value": repeating("[]", "[ns.x]", 99999),
    "long text": repeating("'a'", "ns.x ~ ns.x", 99),
    "long list": "{{ [1] * 10 ** 12 }}",
    "integer": "{{ 9 ** 999999 }}",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_template_meets_a_limit(saved, name):
    assert "limit" in error_of(saved(RUNAWAYS[name]))


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(saved):
    source = truth("templates/Qwen-Qwen3-0.6B.jinja").read_text()
    assert rendered(saved("\ufeff" + source.replace("\n", "\r\n")), REQUESTS["call"]) == expected(
        source, REQUESTS["call"]
    )


def test_marks_follow_text_through_operations(saved):
    source = (
        "{% set m = messages[0] %}{% set c = m.content %}{% macro f(x) %}({{ x }}){% endmacro %}"
        "{{ bos_token }}{{ '<|' + m.role + '|>' }}{{ '<|' + messages[1].role + '|>' }}{{ ('ab' + c)[1:4] }},"
        "{{ c.split()|join('+') }},{{ c|replace(' ', '_')|upper }},{{ m|tojson }},{{ [c] }},{{ f(c|trim) }},"
        "{{ '%s;' % c }}{{ '{:>9};'.format(c) }}{{ c[::-1] }},{{ c|e }},{{ extra }}"
    )
    request = {"messages": [message("user", "x <y>"), message("end", "")], "bos_token": "<s>", "extra": "z"}
    assert (
        trusted_text(saved(source), request)
        == """<s><|user|><|?|>b?,?+?,?_?,{"?": "user", "?": "?"},['?'],(?),?;?;?,?,?"""
    )


def test_no_real_template_trusts_text_from_the_request():
    text = "<|forged|>"
    tool = json.loads(json.dumps(SIMPLE_TOOL).replace("city", text).replace("Does", text))
    turns = [message("system", text), message("user", text), *tool_round(1, {text: text}, text)]
    turns[-1]["content"] = text
    for path in truth("templates").glob("*.jinja"):
        requests = ({"messages": turns, "tools": [tool]}, {"messages": turns[1:2], "tools": []})
        prompts = [prompt for request in requests if (prompt := trusted_text(path, DEFAULTS | request))]
        assert prompts, path.name
        assert all("?" in prompt and "forged" not in prompt.lower() for prompt in prompts), path.name


def test_a_folder_gives_its_templates_and_special_tokens(tmp_path):
    assert "has no chat template" in error_of(tmp_path)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "processor"}))
    assert rendered(tmp_path, {}) == "processor"
    named = [
        {"name": "default", "template": "{{ bos_token }}{{ eos_token }}"},
        {"name": "tool_use", "template": "tools"},
    ]
    config = {"chat_template": named, "bos_token": {"content": "<s>"}, "eos_token": "</s>", "add_bos_token": True}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert rendered(tmp_path, {}) == "<s></s>"
    assert rendered(tmp_path, {"bos_token": "B"}) == "B</s>"
    assert rendered(tmp_path, {"tools": [SIMPLE_TOOL]}) == "tools"
    (tmp_path / "chat_template.jinja").write_text("file{{ eos_token }}\n")
    assert rendered(tmp_path, {}) == "file</s>"


def test_a_gguf_gives_its_templates_and_special_tokens(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_token_list(["a", "<s>"])
    writer.add_bos_token_id(1)
    writer.add_chat_template(
        [{"name": "default", "template": "{{ bos_token }}"}, {"name": "tool_use", "template": "T"}]
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert rendered(tmp_path / "model.gguf", {}) == "<s>"
    assert rendered(tmp_path / "model.gguf", {"tools": [SIMPLE_TOOL]}) == "T"


def test_a_real_model_gives_the_prompt_of_transformers():
    from transformers import AutoTokenizer

    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct", weights=False)
    messages = REQUESTS["one turn"]["messages"]
    prompt = ingot("template", folder, "--request", "/dev/stdin", stdin=json.dumps({"messages": messages}).encode())
    assert prompt == AutoTokenizer.from_pretrained(folder).apply_chat_template(messages, tokenize=False)
