"""The keywords of generating and of chatting. What is left out takes the model's own default."""

import base64
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from ingot._errors import BadInputError, NotFoundError

Message = Mapping[str, Any]  # as OpenAI's: role, content, tool_calls, tool_call_id
Schema = Mapping[str, Any] | type  # a JSON Schema, or a Pydantic model


class Options(TypedDict, total=False):
    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]
    seed: int
    stop: str | Sequence[str]
    ignore_eos: bool
    schema: Schema
    regex: str
    grammar: str  # GBNF
    logprobs: int  # score each token, and this many of the likeliest beside it
    adapters: Mapping[str, float]  # by name, with scales


class ChatOptions(Options, total=False):
    images: Sequence[Any]  # paths, the bytes of files, or Pillow's images: they go before the last message's text
    tools: Sequence[Schema]  # OpenAI's tools, their functions alone, or Pydantic models
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    enable_thinking: bool
    reasoning_effort: str
    thinking_token_budget: int
    chat_template_kwargs: Mapping[str, Any]
    continue_final_message: bool
    parse_special: bool


def json_schema(schema: Any) -> Any:
    if not hasattr(schema, "model_json_schema"):
        return schema
    described = schema.model_json_schema()
    # Pydantic would drop members that it does not know, so the model is not let write them.
    for part in (described, *described.get("$defs", {}).values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return described


def tool_json(tool: Any) -> Any:
    if hasattr(tool, "model_json_schema"):
        parameters = json_schema(tool)
        tool = {"name": tool.__name__, "description": parameters.pop("description", ""), "parameters": parameters}
    return {"type": "function", "function": tool} if isinstance(tool, Mapping) and "name" in tool else tool


def image_part(image: Any) -> dict[str, Any]:
    if isinstance(image, str | os.PathLike):
        try:
            image = Path(image).read_bytes()
        except OSError as error:
            raise NotFoundError(f"cannot read the image {image}: {error.strerror}") from error
    elif hasattr(image, "getexif"):
        file = io.BytesIO()
        holdable = image if image.mode in ("1", "L", "P", "I;16") else image.convert("RGBA")
        holdable.save(file, "PNG", exif=image.getexif(), compress_level=1)
        image = file.getvalue()
    if not isinstance(image, bytes | bytearray):
        raise BadInputError(f"an image is a path, a file's bytes or a Pillow image, not {type(image).__name__}")
    return {"type": "image_url", "image_url": {"url": base64.b64encode(image).decode()}}


def with_images(messages: Sequence[Message] | None, images: Any) -> list[Message]:
    if not messages or not isinstance(images, list | tuple):
        raise BadInputError("images must be a list, and need a chat")
    content = messages[-1].get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*messages[:-1], {**messages[-1], "content": [*map(image_part, images), *parts]}]
