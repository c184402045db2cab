"""A loaded model."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ingot._errors import BadInputError
from ingot._native import Job, NativeModel, RawResult, library
from ingot._options import ChatOptions, Message, Options, json_schema, tool_json, with_images
from ingot._results import Result, Stream, reply_of, text_of, tokens_of, values_of

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

    Floats = NDArray[np.float32]
    Prompt = str | Sequence[int] | NDArray[np.integer[Any]]
    FilePath = str | os.PathLike[str]

MOST_RUNNING = 256  # of one batch, so that a long one does not hold all its tokens at once


class Model:
    """Safe on many threads, whose requests then run in one batch."""

    def __init__(
        self,
        name: FilePath,
        *,
        device: str = "auto",
        threads: int | None = None,
        context: int | None = None,
        kv: str | None = None,
        memory: str | None = None,
        draft: FilePath | None = None,
        cache_folder: FilePath | None = None,
        quantize: str | None = None,
        expect: str | None = None,
        parallel: int | None = None,
        adapters: Mapping[str, FilePath] | None = None,
        chat_template: FilePath | None = None,
        architecture: FilePath | None = None,
        mmproj: FilePath | None = None,
        image_tokens: int | None = None,
        model_defaults: bool = True,
        progress: Callable[[str, int, int], object] | None = None,
    ) -> None:
        """`name` is a path or a Hugging Face name, and the options are those of `ingot run`.

        `adapters` gives names to LoRA adapters. All apply, unless a request's own `adapters` chooses among them.
        `progress` hears of downloading and loading, as (task, done, total).
        """
        self._adapters = list(adapters or {})
        options: dict[str, Any] = {"name": name, "device": device, "threads": threads, "context": context, "kv": kv}
        options |= {"memory": memory, "draft": draft, "parallel": parallel, "model_defaults": model_defaults}
        options |= {"chat_template": chat_template, "architecture": architecture}
        options |= {"mmproj": mmproj, "image_tokens": image_tokens}
        options |= {"cache_folder": cache_folder, "quantize": quantize, "expect": expect}
        options["adapters"] = [{"path": path} for path in (adapters or {}).values()]
        self._native = NativeModel(options, progress)

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its answer."""
        return self._native.call(library().ingot_context)

    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Result:
        """Continues a text, or token ids, with no chat template."""
        return self.batch([prompt], **options)[0]

    def chat(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Result:
        """Answers a conversation, or one message from the user."""
        listed = [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)
        return Stream(self._start("chat", {**options, "messages": listed}), options.get("schema")).result()

    def stream(self, prompt: Prompt | Sequence[Message], **options: Unpack[ChatOptions]) -> Stream:
        """As `chat` for a list of messages, and otherwise as `generate`."""
        return Stream(self._reply(prompt, {**options, "stream": True}), options.get("schema"))

    def batch(self, prompts: Iterable[Prompt | Sequence[Message]], **options: Unpack[ChatOptions]) -> list[Result]:
        """Runs many together. Each is as for `stream`, and the results are in their order."""
        jobs = (self._reply(prompt, options) for prompt in several(prompts, "prompts"))
        return collected(jobs, functools.partial(reply_of, options.get("schema")))

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt: str | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
    ) -> Floats:
        """A vector for one text, or a row for each. `prompt` goes before each, in place of the model's default."""
        import numpy as np

        options = {"prompt": prompt, "dimensions": dimensions, "truncate": truncate}
        given = [texts] if isinstance(texts, str) else texts
        rows = collected((self._start("embed", {**options, "text": text}) for text in given), values_of)
        matrix: Floats = np.concatenate(rows) if rows else np.empty((0, 0), np.float32)
        return matrix[0] if isinstance(texts, str) else matrix

    def rerank(
        self, query: str, documents: Iterable[str], *, prompt: str | None = None, truncate: bool = False
    ) -> Floats:
        """Each document's relevance to the query."""
        import numpy as np

        options = {"query": query, "prompt": prompt, "truncate": truncate}
        jobs = (self._start("rerank", {**options, "document": text}) for text in several(documents, "documents"))
        return np.array(collected(jobs, lambda raw: raw.values[0]), np.float32)

    def score(self, prompt: Prompt, *, adapters: Mapping[str, float] | None = None) -> Floats:
        """The log probability of each token after the first."""
        job = self._start("score", {"tokens": self._tokens(prompt), "adapters": adapters})
        scores: Floats = job.finish(values_of)[0]
        return scores

    def logits(self, prompt: Prompt, *, last: int | None = None, adapters: Mapping[str, float] | None = None) -> Floats:
        """A row for each token, or only for the `last` few."""
        job = self._start("logits", {"tokens": self._tokens(prompt), "last": last, "adapters": adapters})
        rows: Floats = job.finish(values_of)
        return rows

    def tokenize(self, text: str, *, add_special_tokens: bool = True, parse_special: bool = True) -> list[int]:
        options = {"text": text, "add_special_tokens": add_special_tokens, "parse_special": parse_special}
        return list(self._start("tokenize", options).finish(tokens_of))

    def detokenize(self, tokens: Sequence[int]) -> str:
        return str(self._start("detokenize", {"tokens": tokens}).finish(text_of))

    def close(self) -> None:
        """Frees the memory, once the requests in progress have ended."""
        self._native.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _tokens(self, prompt: Prompt) -> Prompt:
        return self.tokenize(prompt) if isinstance(prompt, str) else prompt

    def _reply(self, prompt: Any, options: Mapping[str, Any]) -> Job:
        chats = isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)
        return self._start("chat" if chats else "generate", {**options, "messages" if chats else "prompt": prompt})

    def _start(self, task: str, given: Mapping[str, Any]) -> Job:
        options = {key: value for key, value in given.items() if value is not None}
        if "schema" in options:
            options["json_schema"] = json_schema(options.pop("schema"))
        if "images" in options:
            options["messages"] = with_images(options.get("messages"), options.pop("images"))
        if "tools" in options:
            options["tools"] = [tool_json(tool) for tool in options["tools"]]
        if "adapters" in options:
            scales = options.pop("adapters")
            if unknown := set(scales) - set(self._adapters):
                raise BadInputError(f"there is no adapter {min(unknown)!r}; the model has {self._adapters}")
            options["lora"] = [{"id": self._adapters.index(name), "scale": scale} for name, scale in scales.items()]
        return Job(self._native, task, options)


def several(items: Iterable[Any], name: str) -> Iterable[Any]:
    if isinstance(items, str):
        raise BadInputError(f"{name} must be a list, not one string")
    return items


def collected(jobs: Iterable[Job], convert: Callable[[RawResult], Any]) -> list[Any]:
    """Their results, in order. If one fails, or Ctrl-C comes, the rest are cancelled."""
    running: collections.deque[Job] = collections.deque()
    results = []
    try:
        for job in jobs:
            running.append(job)
            if len(running) == MOST_RUNNING:
                results.append(running.popleft().finish(convert))
        return results + [job.finish(convert) for job in running]
    finally:
        for job in running:
            job.close()
