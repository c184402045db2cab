"""What a model gives back."""

from __future__ import annotations

import ctypes
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ingot._native import CUT_SHORT, UNFINISHED, Job, RawResult

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]

    def answer(self, content: str) -> dict[str, Any]:
        """The message that gives the tool's result to the model."""
        return {"role": "tool", "tool_call_id": self.id, "content": content}


@dataclass(frozen=True)
class TokenScore:
    token: int
    logprob: float
    likeliest: list[TokenScore]


@dataclass(frozen=True)
class Piece:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]


@dataclass(frozen=True)
class Result(Piece):
    tokens: list[int]  # without the end token
    finish_reason: Literal["stop", "length", "tool_calls"]
    stop: str | None  # the stop string that ended it
    logprobs: list[TokenScore]
    message: dict[str, Any]  # to append to the conversation
    prompt_tokens: int
    completion_tokens: int  # with the end token
    cached_tokens: int
    first_token_seconds: float
    decode_tokens_per_second: float
    _schema: Any = field(repr=False)

    @property
    def parsed(self) -> Any:
        """The text as the Pydantic model that was the schema, or else as JSON."""
        return getattr(self._schema, "model_validate_json", json.loads)(self.text)


def text_of(raw: RawResult) -> str:
    return ctypes.string_at(raw.text, raw.text_size).decode()


def tokens_of(raw: RawResult) -> list[int]:
    return list(raw.tokens[: raw.token_count])


def values_of(raw: RawResult) -> NDArray[np.float32]:
    import numpy as np  # here, so that the `ingot` command starts without it

    shape = (raw.rows, raw.columns)
    return np.ctypeslib.as_array(raw.values, shape).copy() if raw.rows else np.empty((1, 0), np.float32)


def score_of(entry: dict[str, Any]) -> TokenScore:
    return TokenScore(entry["token"], entry["logprob"], [score_of(other) for other in entry.get("likeliest", [])])


def reply_of(schema: Any, raw: RawResult) -> Piece:
    calls = [ToolCall(c.id.decode(), c.name.decode(), json.loads(c.arguments)) for c in raw.calls[: raw.call_count]]
    parts = text_of(raw), ctypes.string_at(raw.reasoning, raw.reasoning_size).decode(), calls
    if raw.finish == UNFINISHED:
        return Piece(*parts)
    details = json.loads(raw.details)
    details["logprobs"] = [score_of(entry) for entry in details["logprobs"]]
    details["finish_reason"] = "length" if raw.finish == CUT_SHORT else "tool_calls" if calls else "stop"
    return Result(*parts, tokens_of(raw), **details, _schema=schema)


class Stream:
    """The pieces of a reply as they come. Closing it, or letting go of it, cancels the rest."""

    def __init__(self, job: Job, schema: Any) -> None:
        self._job, self._schema = job, schema
        self._result: Result | None = None

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> Piece:
        if self._result is None:
            piece: Piece = self._job.next(lambda raw: reply_of(self._schema, raw))
            if not isinstance(piece, Result):
                return piece
            self._result = piece
            self.close()
        raise StopIteration

    def result(self) -> Result:
        """Waits for the whole reply."""
        while self._result is None:
            next(self, None)
        return self._result

    def close(self) -> None:
        self._job.close()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
