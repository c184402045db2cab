"""Puts a mixed load on an `ingot serve` that it starts on loopback: streams, whole answers, clients that leave,
overlong prompts and malformed bodies. It fails on a crash, a wrong status or a stuck request, and prints the memory as
it goes. Options that it does not know go to the server."""

import argparse
import collections
import http.client
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONTEXT = 512
PATHS = ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages", "/api/chat"]
STATUSES = {"whole": 200, "streamed": 200, "constrained": 200, "abandoned": None, "overlong": 400, "malformed": 400}


def body_for(kind: str, path: str, draw: random.Random) -> str:
    words = CONTEXT * 2 if kind == "overlong" else draw.randrange(1, 60)
    text = " ".join(str(draw.randrange(100)) for _ in range(words))
    settings: dict[str, object] = {"max_tokens": CONTEXT if kind == "abandoned" else draw.randrange(1, 40)}
    if kind == "constrained":
        settings["regex"] = f"[a-z]{{{draw.randrange(1, 30)}}}"
    stream = kind == "streamed" or (kind == "abandoned" and draw.random() < 0.5)
    messages = [{"role": "user", "content": text}]
    prompt = {"prompt": text} if path == "/v1/completions" else {"messages": messages, "input": messages}
    body = json.dumps({**prompt, **settings, "options": settings, "stream": stream})
    return body[: draw.randrange(len(body))] if kind == "malformed" else body


def client(port: int, seed: int, deadline: float, pause: float) -> collections.Counter[str]:
    draw = random.Random(seed)
    counts: collections.Counter[str] = collections.Counter()
    while time.monotonic() < deadline:
        kind, path = draw.choice(list(STATUSES)), draw.choice(PATHS)
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", path, body_for(kind, path, draw), {"Content-Type": "application/json"})
        if kind == "abandoned":
            time.sleep(draw.random() / 20)
        else:
            response = connection.getresponse()
            answer = response.read()
            if response.status != STATUSES[kind] or (response.status == 200 and b'"error":{' in answer):
                raise RuntimeError(f"a {kind} request to {path} got {response.status}: {answer[:300]!r}")
        connection.close()
        counts[kind] += 1
        time.sleep(draw.random() * 2 * pause)
    return counts


def unfinished(port: int) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", "/metrics")
    return sum(map(float, re.findall(r"^vllm:num_requests_.* (\S+)$", connection.getresponse().read().decode(), re.M)))


def load(server: subprocess.Popen[bytes], log: Path, clients: int, seconds: float, pause: float) -> None:
    while not (ports := re.findall(r"Listening on .*:(\d+)", log.read_text())):
        if server.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.1)
    port, start = int(ports[0]), time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        results = [pool.submit(client, port, seed, start + seconds, pause) for seed in range(clients)]
        for _ in range(6):
            time.sleep(seconds / 6)
            memory = re.findall(r"VmRSS:\s*(.*)", Path(f"/proc/{server.pid}/status").read_text())
            print(f"{time.monotonic() - start:4.0f} s: {' '.join(memory)} resident", flush=True)
    print(dict(sum((result.result() for result in results), collections.Counter[str]())))
    time.sleep(1)
    if unfinished(port):
        sys.exit("requests are still in the engine")
    server.terminate()
    sys.exit(server.wait(60))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a chat model")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=12)
    parser.add_argument("--pause", type=float, default=0, help="the mean seconds between a client's requests")
    parser.add_argument("--program", default="build/bin/ingot")
    arguments, server_options = parser.parse_known_args()
    command = [arguments.program, "serve", arguments.model, "--port", "0", "--context", str(CONTEXT), "--parallel", "8"]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command + server_options, stderr=log) as server:
        try:
            load(server, Path(log.name), arguments.clients, arguments.seconds, arguments.pause)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
