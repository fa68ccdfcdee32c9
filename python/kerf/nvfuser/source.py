"""Finds the fusion definitions of a text, and the inputs that each is run with."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .errors import UnreadableError

_DEFINING = ("define_tensor", "from_pytorch", "add_output")
# What torchrun, pytest and a Markdown quote put before each line, and a traceback's underlining.
_MARGIN = re.compile(r"^(\[rank\d+\]:|E(?=  |$)|>+| *[~^]+$)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_STATEMENT = re.compile(r"\s*(def \w+\s*\(|with \w|[\w, ]+=[^=]|\w+\.\w+\()")


@dataclass
class Definition:
    name: str
    line: int
    body: list[ast.stmt]
    scopes: list[ast.AST]  # the module and the functions around it
    inputs: ast.expr | None = None


def _parsed(text: str, lines_before: int = 0) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.increment_lineno(ast.parse(text), lines_before)
    except SyntaxError as error:
        raise UnreadableError(error.msg, ((error.lineno or 1) + lines_before, max(error.offset or 1, 1) - 1)) from None
    except (MemoryError, ValueError):
        raise UnreadableError("Python cannot parse this", (max(lines_before, 0) + 1, 0)) from None


def _statements_among_prose(text: str) -> Iterator[ast.stmt]:
    lines = _MARGIN.sub(lambda match: " " * len(match[0]), text).split("\n")
    end = 0
    for start, line in enumerate(lines):
        if start < end or not _STATEMENT.match(line):
            continue
        margin = line[: len(line) - len(line.lstrip())]
        goes_on = re.compile(rf"\s*(#|$)|{margin}([\s)\]])")
        end = next((at for at in range(start + 1, len(lines)) if not goes_on.match(lines[at])), len(lines))
        block = "\n".join(lines[start:end])
        try:
            first = _parsed("if 1:\n" + block, start - 1).body[0] if margin else _parsed(block, start)
            yield from getattr(first, "body", [])
        except UnreadableError:
            if re.search(rf"\.({'|'.join(_DEFINING)})\(|^\s*inputs\s*=\s*\[", block):
                raise


def _is_function(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef)


def _is_container(node: ast.AST) -> bool:
    return _is_function(node) or (isinstance(node, ast.With) and "FusionDefinition" in ast.dump(node.items[0]))


def _below(node: ast.AST, stops: Callable[[ast.AST], bool]) -> Iterator[ast.AST]:
    """In the order of the text. A node that stops the walk is listed, but not what it holds."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not stops(child):
            yield from _below(child, stops)


def _defines(container: ast.AST) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr in _DEFINING for node in _below(container, _is_container))


def _definitions_in(scopes: list[ast.AST]) -> Iterator[Definition]:
    by_name: dict[str, Definition] = {}
    is_run: set[int] = set()
    latest = None
    for node in _below(scopes[-1], _is_function):
        run: Definition | None = None
        inputs: ast.expr | None = None
        match node:
            case ast.FunctionDef() | ast.With() if _is_container(node) and _defines(node):
                latest = Definition(getattr(node, "name", "with"), node.lineno, node.body, scopes)
                by_name[latest.name] = latest
                yield latest
            case ast.FunctionDef():
                yield from _definitions_in([*scopes, node])
            case ast.Call(func=ast.Name(id=name)) if name in by_name:
                latest = by_name[name]
            case ast.Call(args=[ast.Name(id=name), inputs, *_]) if name in by_name:
                run = by_name[name]
            case ast.Call(func=ast.Attribute(attr="execute" | "validate"), args=[inputs, *_]):
                run = latest
            case ast.Assign(targets=[ast.Name(id="inputs")]) if latest and not latest.inputs:
                latest.inputs = node.value
        if run and run.line not in is_run:
            is_run.add(run.line)
            run.inputs = inputs


def find_definitions(text: str) -> list[Definition]:
    if "\0" in text:
        raise UnreadableError("this is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    text = re.sub("\r\n?", "\n", _COLOUR.sub("", text.removeprefix("\ufeff"))).replace("\xa0", " ")
    try:
        module = _parsed(text)
    except UnreadableError:
        module = ast.Module(list(_statements_among_prose(text)), [])
    definitions = list(_definitions_in([module]))
    if not definitions and _defines(module):
        # Only the body of a definition was pasted.
        body = [
            each for each in module.body if re.search(r"'(ops|define_\w+|from_pytorch|add_output)'", ast.dump(each))
        ]
        definitions = [Definition("body", body[0].lineno, body, [module], assigned("inputs", [module], 2**31))]
    if not definitions:
        raise UnreadableError("found no fusion: nothing calls define_tensor, from_pytorch or add_output")
    return definitions


def assigned(name: str, scopes: list[ast.AST], line: int) -> ast.expr | None:
    """What a name holds at a line, where one plain assignment decides that."""
    for scope in reversed(scopes):
        bindings = [
            node
            for node in _below(scope, _is_function)
            if (isinstance(node, ast.arg) and node.arg == name)
            or (
                isinstance(node, ast.Name)
                and node.id == name
                and isinstance(node.ctx, ast.Store)
                and node.lineno < line
            )
        ]
        if not bindings:
            continue
        for node in _below(scope, lambda node: isinstance(node, ast.FunctionDef | ast.If)):
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if bindings[-1] in names:
                    return dict(zip(names, values, strict=False)).get(bindings[-1])
                case ast.Assign() if bindings[-1] in node.targets:
                    return node.value
        break
    return None
