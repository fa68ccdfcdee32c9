"""From the text of a script to the text of each of its fusions."""

from dataclasses import dataclass
from pathlib import PurePath

from .errors import ScriptError, UnreadableError
from .reader import translate
from .source import Definition, find_definitions

_TOO_DEEP = "expressions nest too deeply"


@dataclass(frozen=True)
class Imported:
    label: str  # tells the fusions of one script apart
    line: int
    result: str | ScriptError


def _label(definition: Definition) -> str:
    """In a file of tests, the test says more than the function inside it."""
    return getattr(definition.scopes[-1], "name", definition.name)


def import_all(text: str, name: str) -> list[Imported]:
    """A fusion that a log repeats is listed once."""
    try:
        definitions = find_definitions(text)
    except UnreadableError as error:
        raise error.in_file(name) from None
    except RecursionError:
        raise UnreadableError(_TOO_DEEP).in_file(name) from None
    header = " ".join(f"# Imported from the nvFuser script {PurePath(name).name}".split())
    found: dict[str | ScriptError, Imported] = {}
    for definition in definitions:
        result: str | ScriptError
        try:
            result = f"{header}\n{translate(definition)}"
        except UnreadableError as error:
            result = error.in_file(name)
        except RecursionError:
            result = UnreadableError(_TOO_DEEP, (definition.line, 0)).in_file(name)
        found.setdefault(result, Imported(_label(definition), definition.line, result))
    return list(found.values())


def import_script(text: str, name: str = "<script>") -> str:
    """Returns the text of the script's one fusion. `name` stands for the script in a `ScriptError`."""
    first, *others = import_all(text, name)
    if others:
        message = f"the script has {1 + len(others)} fusions; kerf-import-nvfuser with --out DIR writes each"
        raise UnreadableError(message, (others[0].line, 0)).in_file(name)
    if isinstance(first.result, ScriptError):
        raise first.result
    return first.result
