"""Calls Kerf's command line on the suite's cases."""

from __future__ import annotations

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import PeerError
from .workloads import Case, Workload

Json = dict[str, Any]


@dataclass(frozen=True)
class Kerfc:
    program: Path

    def graph(self, workload: Workload) -> str:
        """One primitive op a line."""
        return self._call("emit", workload, ["--stage", "graph"])

    def profile(self, case: Case, device: str) -> Json:
        answer = self._call("profile", case.workload, [*_flags(case), "--device", device, "--json"])
        call: Json = json.loads(answer)["calls"][0]
        return call

    def run(self, case: Case, device: str, inputs: list[Path], out: Path) -> None:
        """Each input's file is named after it."""
        files = [f"--input={path.stem}={path}" for path in inputs]
        self._call("run", case.workload, [*_flags(case), *files, "--device", device, "--out", str(out)])

    def _call(self, command: str, workload: Workload, flags: list[str]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, f"{workload.family}.fusion")
            file.write_text(workload.text)
            done = subprocess.run([self.program, command, file, *flags], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise PeerError(f"kerfc {command} of {workload.name} ended with {done.returncode}: {done.stderr.strip()}")
        return done.stdout


def _flags(case: Case) -> list[str]:
    sizes = ",".join(f"{symbol}={value}" for symbol, value in case.sizes.items())
    scalars = [f"--input={name}={value}" for name, value in case.workload.scalars.items()]
    return ["--size", sizes, *scalars] if sizes else scalars
