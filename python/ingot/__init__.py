"""Runs language models on a CPU or a GPU.

>>> import ingot
>>> model = ingot.Model("HuggingFaceTB/SmolLM2-360M-Instruct")
>>> print(model.chat("What is the capital of France?").text)
"""

from ingot._errors import BadInputError, ContextFullError, Error, NotFoundError, OutOfMemoryError
from ingot._model import Model
from ingot._options import ChatOptions, Options
from ingot._results import Piece, Result, Stream, TokenScore, ToolCall

__all__ = [
    "BadInputError",
    "ChatOptions",
    "ContextFullError",
    "Error",
    "Model",
    "NotFoundError",
    "Options",
    "OutOfMemoryError",
    "Piece",
    "Result",
    "Stream",
    "TokenScore",
    "ToolCall",
]
