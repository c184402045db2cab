"""What can go wrong. A message names the file, field and value at fault."""


class Error(Exception):
    """The base of the others. By itself: the disk, network, device or arithmetic failed."""


class BadInputError(Error, ValueError):
    """Malformed, unsupported or past a limit."""


class NotFoundError(Error, FileNotFoundError):
    """No such file or model."""


class ContextFullError(BadInputError):
    """The prompt has more tokens than the context holds."""


class OutOfMemoryError(Error, MemoryError):
    """The model, its context or the request does not fit."""


BY_STATUS: dict[int, type[Error]] = {1: BadInputError, 2: NotFoundError, 3: ContextFullError, 4: OutOfMemoryError}
