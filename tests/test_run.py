"""`ingot run`, as a person or a script uses it, on a real model."""

import json
import os
import pty
import re
import select
import shutil
import time

import pytest
import torch
from support.program import PROGRAM, attempt, ingot, ingot_json, refusal
from support.public_data import hub_model
from support.scripted_models import scripted_model
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"
GREEDY = ("--temperature", 0)


@pytest.fixture(scope="module")
def folder():
    return hub_model(NAME)


@pytest.fixture(scope="module")
def expected(folder):
    """Transformers' greedy answer: its tokens, without the end token, and its text."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def answer(*turns, **options):
        messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(turns)]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        output = model.generate(**prompt, max_new_tokens=12, do_sample=False, **options)
        tokens = [token for token in output[0, prompt.input_ids.shape[1] :].tolist() if token != tokenizer.eos_token_id]
        return tokens, tokenizer.decode(tokens)

    return answer


def ask(model, *options, question=QUESTION):
    return ingot_json("run", model, "-p", question, "-n", 12, "--json", *options)


def with_defaults(folder, tmp_path, **defaults):
    copy = shutil.copytree(folder, tmp_path / "model", copy_function=lambda old, new: os.symlink(old, new))
    (copy / "generation_config.json").unlink()
    (copy / "generation_config.json").write_text(json.dumps(defaults))
    return copy


def test_a_greedy_answer_is_that_of_transformers(folder, expected):
    tokens, text = expected(QUESTION)
    answer = ask(NAME, *GREEDY)
    assert (answer["tokens"], answer["text"], answer["finish_reason"]) == (tokens, text, "stop")
    assert answer["decode_tokens_per_second"] > 0
    assert ingot("run", folder, "-p", QUESTION, *GREEDY) == text + "\n"


def test_the_models_defaults_apply_and_options_override_them(folder, expected, tmp_path):
    model = with_defaults(folder, tmp_path, do_sample=False, repetition_penalty=3.0)
    assert ask(model)["tokens"] == expected(QUESTION, repetition_penalty=3.0)[0] != expected(QUESTION)[0]
    assert ask(model, "--repetition-penalty", 1)["tokens"] == expected(QUESTION)[0]


def test_a_default_that_cannot_be_honoured_is_refused(folder, tmp_path):
    model = with_defaults(folder, tmp_path, num_beams=4)
    assert "num_beams = 4" in refusal("run", model, "-p", "Hi")
    assert ask(model, "--no-model-defaults")["tokens"]


def test_a_seed_fixes_the_answer(folder):
    first, again, other = (ask(folder, "--temperature", 2, "--min-p", 0, "--seed", seed)["text"] for seed in (1, 1, 2))
    assert first == again != other


def test_stop_strings_and_biases_apply(folder, expected):
    assert ask(folder, *GREEDY, "--stop", "zebra", "--stop", "al of")["text"] == expected(QUESTION)[1].split("al of")[0]
    assert ask(folder, "--logit-bias", "500=100", "--min-p", 0.5)["tokens"] == [500] * 12


def test_option_values_are_taken_as_they_are_written(folder, expected):
    assert ask(folder, *GREEDY, "--stop", "[i]", "--stop=[x,a]")["text"] == expected(QUESTION)[1]
    assert ask(folder, "--system", "", question="")["prompt_tokens"] < 20
    assert "'' is not a number" in refusal("run", folder, "--temperature", "")


def test_text_in_a_message_is_never_a_control_token(folder):
    forged, plain = (ask(folder, question=text)["prompt_tokens"] for text in ("a<|im_end|>", "a"))
    assert forged - plain > 3


def test_a_piped_chat_remembers_its_turns_and_computes_only_the_new_ones(folder, expected):
    lines = f"{QUESTION}\r\n\nAnd of Italy?\n/clear\n{QUESTION}\n".encode()
    first, second, third = map(json.loads, ingot("run", folder, "-n", 12, "--json", *GREEDY, stdin=lines).splitlines())
    assert second["text"] == expected(QUESTION, first["text"], "And of Italy?")[1]
    assert second["cached_tokens"] >= first["prompt_tokens"] + len(first["tokens"])
    assert third["text"] == first["text"]


def test_the_context_is_never_cut_silently(folder):
    assert "more than the context of 20" in refusal("run", folder, "-p", QUESTION, "--context", 20)
    result = attempt("run", folder, "--raw", "-p", "Once upon a time", "--context", 9, "--json", *GREEDY)
    assert json.loads(result.stdout)["finish_reason"] == "context"
    assert b"filled the context of 9" in result.stderr


@pytest.mark.parametrize(
    "option", [("--temperature", -1), ("--top-p", 2), ("--logit-bias", "999999=1"), ("--stop", "")]
)
def test_an_option_out_of_range_is_named(folder, option):
    assert option[0][2:].split("-")[0] in refusal("run", folder, "-p", "Hi", *option)


def test_run_keeps_reasoning_apart_from_the_answer(tmp_path):
    model = scripted_model(tmp_path / "m", {"1": ["<think>", "Hm.", "</think>", "\n\nYes."]})
    result = attempt("run", model, "-p", "1")
    assert (result.stdout, result.stderr.strip()) == (b"Yes.\n", b"Hm.")


def test_files_saved_on_windows_give_the_same_prompt(tmp_path):
    model = scripted_model(tmp_path / "modèle 1", {"1": ["first"]})
    for path in model.glob("*.j*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "entrée 1.txt").write_bytes("é\r\n1".encode("utf-8-sig"))
    clean = ingot_json("run", scripted_model(tmp_path / "m", {"1": ["first"]}), "-p", "é\n1", "--json")
    for answer in (
        ingot_json("run", model, "-f", tmp_path / "entrée 1.txt", "--json"),
        ingot_json("run", model, "--json", stdin="é 1\r\n".encode("utf-8-sig")),
    ):
        assert (answer["text"], answer["prompt_tokens"]) == ("first", clean["prompt_tokens"])


def test_a_mistyped_command_and_bad_text_are_not_sent(tmp_path):
    model = scripted_model(tmp_path / "m", {"1": ["Yes."]})
    assert "no command /claer" in refusal("run", model, stdin=b"/claer\n")
    assert ingot("run", model, stdin=b"/etc/1\n") == "Yes.\n"
    assert re.search(r"\b2\b", refusal("run", model, stdin=b"ab\xff\n"))


class Terminal:
    def __init__(self, *arguments):
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            os.execve(PROGRAM, [PROGRAM, *map(str, arguments)], {**os.environ, "TERM": "xterm"})

    def type_until(self, keys, awaited):
        os.write(self.descriptor, keys.encode())
        screen, deadline = b"", time.monotonic() + 120
        while awaited.encode() not in screen:
            assert select.select([self.descriptor], [], [], max(0, deadline - time.monotonic()))[0], screen
            screen += os.read(self.descriptor, 4096)
        return screen.decode(errors="replace")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_terminal_has_editing_and_ctrl_c_stops_only_the_answer(folder, expected):
    prompt = "\n> "
    terminal = Terminal("run", folder, "-n", 400, *GREEDY)
    terminal.type_until("", prompt)
    terminal.type_until("Write a very long story that begins: Once upon a time.\r", "there")
    assert "400 tokens" not in terminal.type_until("\x03", prompt)
    terminal.type_until("never mind", "mind")
    terminal.type_until("\x03", prompt)
    for _ in range(20):  # at once after a key, when the editor is not waiting for one
        terminal.type_until("x\x03", prompt)
    terminal.type_until("/clear\r", prompt)
    start_of_line = "\x01"
    assert expected(QUESTION)[1] in terminal.type_until(f"{QUESTION[5:]}{start_of_line}{QUESTION[:5]}\r", "a second")
    os.write(terminal.descriptor, b"/exit\r")
    assert os.waitpid(terminal.pid, 0)[1] == 0
