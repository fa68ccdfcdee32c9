"""Why a script cannot be imported."""


class ScriptError(ValueError):
    """Reads `FILE:LINE:COLUMN: error: ...`."""

    __module__ = "kerf.nvfuser"


class UnreadableError(Exception):
    """A fault whose file, and perhaps whose place, is still to be filled in."""

    def __init__(self, message: str, place: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.place = place

    def in_file(self, name: str) -> ScriptError:
        line, offset = self.place or (1, 0)
        return ScriptError(f"{name}:{line}:{offset + 1}: error: {self}")
