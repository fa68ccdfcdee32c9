"""Turns the repro scripts that nvFuser prints into fusion files. A script is parsed, and never executed."""

from .errors import ScriptError
from .script import import_script

__all__ = ["ScriptError", "import_script"]
