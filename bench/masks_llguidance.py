"""Measures llguidance as masks.cpp measures Ingot: masks_llguidance.py TOKENIZER_FOLDER FILE.json..."""

import collections
import json
import sys
import time
from pathlib import Path
from typing import Any

import llguidance
import llguidance.numpy


class Bench:
    def __init__(self, folder: Path) -> None:
        source = (folder / "tokenizer.json").read_text()
        end = json.loads((folder / "tokenizer_config.json").read_text())["eos_token"]
        self.end = next(token["id"] for token in json.loads(source)["added_tokens"] if token["content"] == end)
        self.tokenizer = llguidance.LLTokenizer(source, eos_token=self.end)
        self.mask = llguidance.numpy.allocate_token_bitmask(1, self.tokenizer.vocab_size)
        self.times: dict[str, list[float]] = {"mask": [], "compile": []}

    def verdict(self, file: dict[str, Any]) -> str:
        grammar = json.dumps({"grammars": [{"json_schema": file["schema"]}]})
        start = time.perf_counter()
        matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            return "refused"
        self.times["compile"].append(time.perf_counter() - start)
        result = "passed"
        for test in file.get("tests", []):
            accepted = self.accepts(matcher.deep_copy(), json.dumps(test["data"], ensure_ascii=False))
            if accepted and not test["valid"]:
                return "accepted an invalid instance"
            if test["valid"] and not accepted:
                result = "rejected a valid instance"
        return result

    def accepts(self, matcher: Any, text: str) -> bool:
        address, size = self.mask.ctypes.data, self.mask.nbytes
        for token in [*self.tokenizer.tokenize_str(text), self.end]:
            start = time.perf_counter()
            matcher.unsafe_compute_mask_ptr(address, size)
            spent = time.perf_counter() - start
            if not int(self.mask[0, token // 32]) >> token % 32 & 1:
                return False
            start = time.perf_counter()
            matcher.consume_token(token)
            self.times["mask"].append(spent + time.perf_counter() - start)
        return True


def main() -> None:
    bench = Bench(Path(sys.argv[1]))
    print(dict(collections.Counter(bench.verdict(json.loads(Path(path).read_text())) for path in sys.argv[2:])))
    for name, times in bench.times.items():
        times.sort()
        median, high, longest = (1e6 * times[int(share * (len(times) - 1))] for share in (0.5, 0.99, 1))
        print(
            f"{name}: median {median:.0f} us, 99th percentile {high:.0f} us, longest {longest:.0f} us, of {len(times)}"
        )


if __name__ == "__main__":
    main()
