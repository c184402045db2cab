"""Runs `ingot serve` on a free loopback port."""

import contextlib
import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from support.program import PROGRAM

PATIENCE = 120


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def user(content):
    return [{"role": "user", "content": content}]


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log
        eventually(lambda: "Listening" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        self.port = int(re.search(r"Listening on .*:(\d+)", log.read_text())[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def post(self, path, status=200, **body):
        response = self.http.post(path, json=body)
        assert response.status_code == status, response.text
        return response.json()

    def say(self, text, **body):
        return self.post("/v1/chat/completions", messages=user(text), **body)["choices"][0]["message"]["content"]

    def prompt(self, model, **chat):
        tokens = self.post("/tokenize", model=model, **chat)["tokens"]
        return self.post("/detokenize", model=model, tokens=tokens)["prompt"]

    def metric(self, name, label=""):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name + "{") and label in line)

    def openai(self, key="none"):
        from openai import OpenAI

        return OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def anthropic(self, key="none"):
        from anthropic import Anthropic

        return Anthropic(base_url=self.url, api_key=key, max_retries=0)

    def ollama(self):
        from ollama import Client

        return Client(self.url)


@contextlib.contextmanager
def serve(*arguments, **options):
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([PROGRAM, "serve", "--port", "0", *map(str, arguments)], stderr=log, **options)
        try:
            server = Server(process, Path(log.name))
            with server.http:
                yield server
            process.terminate()
            assert process.wait(PATIENCE) == 0, server.log.read_text()
        finally:
            process.kill()
            process.wait()
