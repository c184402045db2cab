"""The C API of ingot/ingot.h. ctypes releases the GIL for each call, and one wheel serves every version of Python."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from ingot._errors import BY_STATUS, BadInputError, Error

UNFINISHED, COMPLETE, CUT_SHORT = range(3)
CHECK_SIGNALS_MS = 50  # Python runs its signal handlers only between calls
PROGRESS = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_int64, c_int64)
# Every input goes in the options, so these arguments are null.
TEXT, LIST = [c_char_p], [c_void_p, c_size_t]
INPUTS: dict[str, list[Any]] = {"generate": TEXT, "embed": TEXT, "tokenize": TEXT, "rerank": TEXT * 2}
INPUTS |= {"chat": LIST, "score": LIST, "logits": LIST, "detokenize": LIST}


class RawCall(ctypes.Structure):
    _fields_ = (("id", c_char_p), ("name", c_char_p), ("arguments", c_char_p))


class RawResult(ctypes.Structure):
    _fields_ = (
        ("finish", c_int),
        ("text", c_void_p),
        ("text_size", c_size_t),
        ("reasoning", c_void_p),
        ("reasoning_size", c_size_t),
        ("calls", POINTER(RawCall)),
        ("call_count", c_size_t),
        ("tokens", POINTER(c_int32)),
        ("token_count", c_size_t),
        ("values", POINTER(c_float)),
        ("rows", c_size_t),
        ("columns", c_size_t),
        ("details", c_char_p),
    )


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(Path(__file__).parent / "lib" / "libingot.so.0"))
    loaded.ingot_last_error.restype = c_char_p
    loaded.ingot_open.argtypes = [c_char_p, c_char_p, PROGRESS, c_void_p, c_void_p]
    loaded.ingot_wait.argtypes = [c_void_p, c_int32, c_void_p]
    for task, inputs in INPUTS.items():
        getattr(loaded, f"ingot_{task}").argtypes = [c_void_p, *inputs, c_char_p, c_void_p]
    return loaded


def check(status: int) -> None:
    if status != 0:
        raise BY_STATUS.get(status, Error)(library().ingot_last_error().decode(errors="replace"))


def encoded(options: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's and PyTorch's
            return value.tolist()
        raise BadInputError(f"an option cannot be of type {type(value).__name__}")

    return json.dumps({key: value for key, value in options.items() if value is not None}, default=plain).encode()


class Handle:
    """A pointer that is freed once: when told, when this is collected, or at exit."""

    def __init__(self, free: Callable[[c_void_p], object]) -> None:
        self._pointer, self._process = c_void_p(), os.getpid()
        self._lock = threading.RLock()
        self._finalizer = weakref.finalize(self, self._free, free, self._pointer, self._process, self._lock)

    @staticmethod
    def _free(free: Callable[[c_void_p], object], pointer: c_void_p, process: int, lock: threading.RLock) -> None:
        if os.getpid() == process:
            with lock:
                free(pointer)

    def call(self, function: Callable[..., int], *arguments: Any) -> int:
        if os.getpid() != self._process:
            raise Error("a model's threads do not survive fork: open it in the process that uses it")
        with self._lock:
            if not self._finalizer.alive:
                raise BadInputError("it has been closed")
            return function(self._pointer, *arguments)

    def close(self) -> None:
        self._finalizer()


class NativeModel(Handle):
    def __init__(self, options: Mapping[str, Any], progress: Callable[[str, int, int], object] | None) -> None:
        super().__init__(library().ingot_close)
        raised: list[BaseException] = []

        def go_on(_context: int, task: bytes, done: int, total: int) -> int:
            try:
                if progress:
                    progress(task.decode(errors="replace"), done, total)
            except BaseException as error:
                raised.append(error)
            return len(raised)

        def open_it() -> None:
            status = library().ingot_open(None, encoded(options), PROGRESS(go_on), None, byref(self._pointer))
            if raised:
                raise raised[0]
            check(status)

        # On another thread, so that this one hears Ctrl-C.
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(open_it).result()
            except BaseException as error:
                raised.append(error)
                raise


class Job(Handle):
    def __init__(self, model: NativeModel, task: str, options: Mapping[str, Any]) -> None:
        super().__init__(library().ingot_release)
        absent = [kind() for kind in INPUTS[task]]
        check(model.call(getattr(library(), f"ingot_{task}"), *absent, encoded(options), byref(self._pointer)))

    def next(self, convert: Callable[[RawResult], Any]) -> Any:
        """Waits for a piece or the whole, and converts it while its memory lasts. Ctrl-C cancels the job."""
        result = POINTER(RawResult)()
        try:
            while True:
                with self._lock:
                    check(self.call(library().ingot_wait, CHECK_SIGNALS_MS, byref(result)))
                    if result:
                        return convert(result.contents)
        except BaseException:
            self.close()
            raise

    def finish(self, convert: Callable[[RawResult], Any]) -> Any:
        converted = self.next(convert)
        self.close()
        return converted
