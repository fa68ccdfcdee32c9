"""The command `kerf-import-nvfuser`."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .errors import ScriptError
from .script import import_all, import_script

_PROGRAM = "kerf-import-nvfuser"
_EXAMPLE = f"""example:
  {_PROGRAM} repro.py --out repro.fusion
  kerfc run repro.fusion --check

The exit status is 0 if every fusion was imported, and 2 if not."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Turns nvFuser's repro scripts into fusion files. A script is never executed.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    try:
        version = metadata.version("kerf")
    except metadata.PackageNotFoundError:
        version = "(not installed)"
    parser.add_argument("scripts", nargs="+", metavar="SCRIPT", help="a script, or a log that holds some; - for stdin")
    parser.add_argument("--out", type=Path, help="FILE.fusion, or a folder for a file of each fusion (default: stdout)")
    parser.add_argument("--force", action="store_true", help="overwrite files that differ")
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {version}")
    return parser


def _read(script: str) -> str:
    # What a log holds around the script need not be UTF-8.
    return (sys.stdin.buffer.read() if script == "-" else Path(script).read_bytes()).decode(errors="replace")


def _results(script: str, out: Path | None) -> list[tuple[Path | None, str | ScriptError]]:
    if out is None or (out.suffix == ".fusion" and not out.is_dir()):
        return [(out, import_script(_read(script), script))]
    fusions = import_all(_read(script), script)
    labels = [fusion.label for fusion in fusions]
    results: list[tuple[Path | None, str | ScriptError]] = []
    for fusion in fusions:
        words = ["stdin" if script == "-" else Path(script).stem, fusion.label, str(fusion.line)]
        count = 1 if len(fusions) == 1 else 2 if labels.count(fusion.label) == 1 else 3
        results.append((out / f"{'-'.join(words[:count])}.fusion", fusion.result))
    return results


def _write(path: Path, text: str, overwrites: bool) -> None:
    content = text.encode(errors="replace")
    if not overwrites and path.exists() and path.read_bytes() != content:
        raise FileExistsError(0, "exists and differs; --force overwrites it", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (draft := Path(folder, path.name)).write_bytes(content)
        draft.replace(path)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if len(options.scripts) > 1 and (options.out is None or options.out.suffix == ".fusion"):
        parser.error("several scripts need --out DIR")
    faults: list[ScriptError | OSError] = []
    written: dict[Path, str] = {}
    for script in options.scripts:
        try:
            for path, result in _results(script, options.out):
                if isinstance(result, ScriptError):
                    faults.append(result)
                elif path is None:
                    sys.stdout.buffer.write(result.encode(errors="replace"))
                elif written.setdefault(path, script) != script:
                    faults.append(OSError(0, f"would be written twice, for {written[path]} and for {script}", path))
                else:
                    _write(path, result, options.force)
                    print(path)
        except (ScriptError, OSError) as error:
            faults.append(error)
    for fault in faults:
        print(f"{fault.filename}: error: {fault.strerror}" if isinstance(fault, OSError) else fault, file=sys.stderr)
    return 2 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
