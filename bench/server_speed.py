"""Times decoding through a running server's /v1/completions, as `ingot bench --sequences N` does through the engine.

Start Ingot with `--draft off`, since a benchmark's text repeats itself. Any server that honours `ignore_eos` will do.
"""

import argparse
import json
import random
import statistics
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor


def stream(url: str, prompt: list[int], tokens: int) -> tuple[float, float]:
    """The times of the first chunk and of the last."""
    body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "stream": True}
    body["stream_options"] = {"include_usage": True}
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as response:
        while not (line := response.readline()).startswith(b"data:"):
            if not line:
                raise RuntimeError("the stream is empty")
        first = time.perf_counter()
        rest = response.read()
    if f'"completion_tokens":{tokens}'.encode() not in rest:
        raise RuntimeError(f"the stream did not bring {tokens} tokens: {rest[-300:]!r}")
    return first, time.perf_counter()


def tokens_per_second(url: str, clients: int, tokens: int) -> float:
    prompts = [[random.randrange(100, 1000)] for _ in range(clients)]
    with ThreadPoolExecutor(clients) as pool:
        firsts, lasts = zip(*pool.map(lambda prompt: stream(url, prompt, tokens + 1), prompts), strict=True)
    return float(clients * tokens / (max(lasts) - min(firsts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1/completions")
    parser.add_argument("--clients", type=int, default=1)
    parser.add_argument("--generate", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rates = [tokens_per_second(arguments.url, arguments.clients, arguments.generate) for _ in range(arguments.repeats)]
    print(json.dumps({"decode_tokens_per_second": statistics.median(rates)}))


if __name__ == "__main__":
    main()
