"""Times cases with kerfc, and keeps each result for as long as what it depends on stays the same."""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from peers.errors import PeerError
from peers.workloads import Case, Workload

from .cases import Shapes

Json = dict[str, Any]

COPY = Workload("copy", "f32", "input x: f32[N]\ny = x + 1\noutput y\n")
COUNTERS = ("dram_bytes", "spill_bytes", "bank_conflicts", "shared_passes")
# The ideal overstates a lookup that picks a row twice.
LEAST_SHARE = 0.9
# Ten times the emulator's own, for a case whose sample seems to move less than it must.
LARGER_SAMPLE = {"KERF_EMU_SAMPLE": "10000000"}


def _digest(*parts: str | bytes) -> str:
    joined = b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hashlib.sha1(joined).hexdigest()


class Results:
    """A file of JSON lines that only grows, so that a run may be stopped at any time."""

    def __init__(self, file: Path | None, reuses: bool) -> None:
        self._file = file
        self._known: dict[str, Json] = {}
        self._writing = threading.Lock()
        if file and reuses and file.exists():
            for line in file.read_text(errors="replace").splitlines():
                try:
                    key, result = json.loads(line)
                    self._known[key] = result
                except (ValueError, TypeError):
                    continue  # cut off by a kill

    def get(self, key: str, make: Callable[[], Json]) -> Json:
        if key not in self._known:
            result = make()
            with self._writing:
                self._known[key] = result
                if self._file:
                    with self._file.open("a") as lines:
                        lines.write("\n" + json.dumps([key, result]))
        return self._known[key]


class Bench:
    def __init__(self, kerfc: Path, scratch: Path, results: Results) -> None:
        self._kerfc, self._scratch, self._results = kerfc, scratch, results
        self._shapes: dict[Workload, Shapes] = {}
        self._writing = threading.Lock()
        emulator = kerfc.parent.parent / "lib/emulator/libcuda.so.1"
        variables = sorted(item for item in os.environ.items() if item[0].startswith(("KERF_", "OMP_", "CUDA_")))
        # Equal kernels take equal times as long as these stay.
        self._judge = _digest(emulator.read_bytes() if emulator.exists() else "", repr(variables))
        self._compiler = _digest(kerfc.read_bytes())

    def shapes(self, workload: Workload) -> Shapes:
        if workload not in self._shapes:
            key = _digest("graph", self._compiler, workload.text)
            graph = self._results.get(key, lambda: {"text": self._call("emit", workload, ["--stage", "graph"])})
            self._shapes[workload] = Shapes(graph["text"])
        return self._shapes[workload]

    def profile(self, case: Case, device: str) -> Json:
        """After an edit to the compiler, a case is timed again only if its kernels changed."""

        def by_kernels() -> Json:
            explained = self._run("explain", case, device)
            plan = re.findall(r"^  scheduler .*|^    \S.*? = \S+", explained, re.MULTILINE)
            source = self._run("emit", case, device, "--stage", "source")
            key = self._key(case, device, source, *plan)
            return self._results.get(key, lambda: self._profile(case, device, "    placement = reload" in plan))

        return self._results.get(self._key(case, device, self._compiler), by_kernels)

    def tune(self, case: Case, device: str, trials: int) -> Json:
        def search() -> Json:
            found = json.loads(self._run("tune", case, device, "--json", "--trials", str(trials)))
            return {name: found[name] for name in ("default_us", "best_us", "set")}

        return self._results.get(self._key(case, device, self._compiler, f"tune {trials}"), search)

    def _key(self, case: Case, device: str, *parts: str) -> str:
        model = Path(device.removeprefix("emu:"))
        constants = model.read_bytes() if device.startswith("emu:") and model.is_file() else ""
        return _digest(self._judge, device, constants, case.workload.text, case.name, *parts)

    def _profile(self, case: Case, device: str, reloads: bool) -> Json:
        call = json.loads(self._run("profile", case, device, "--json"))["calls"][0]
        moved = sum(kernel.get("dram_bytes", 0) for kernel in call["kernels"])
        if 0 < moved < LEAST_SHARE * call["ideal_bytes"]:
            call = json.loads(self._run("profile", case, device, "--json", **LARGER_SAMPLE))["calls"][0]
        kernels = call["kernels"]
        schedulers = [kernel["scheduler"] for kernel in kernels]
        return {
            **{name: call[name] for name in ("time_us", "time_source", "ideal_bytes")},
            **{name: sum(kernel.get(name, 0) for kernel in kernels) for name in COUNTERS},
            "schedulers": schedulers,
            "bound": max(kernels, key=lambda kernel: kernel.get("time_us", 0)).get("bound", "") if kernels else "",
            # A normalisation reads its rows again, or was cut into its statistics and the rest.
            "is_too_long_to_hold": reloads or schedulers[:2] == ["reduction", "pointwise"],
        }

    def _run(self, command: str, case: Case, device: str, *flags: str, **defaults: str) -> str:
        sizes = [f"--size={symbol}={value}" for symbol, value in case.sizes.items()]
        scalars = case.workload.scalars.items() if command in ("profile", "tune") else []
        inputs = [f"--input={name}={value}" for name, value in scalars]
        return self._call(command, case.workload, [*sizes, *inputs, f"--device={device}", *flags], **defaults)

    def _call(self, command: str, workload: Workload, flags: list[str], **defaults: str) -> str:
        file = f"{workload.family}_{workload.dtype}.fusion"
        with self._writing:
            if not (self._scratch / file).exists():
                (self._scratch / file).write_text(workload.text)
        # What steers the cases must not move their yardstick.
        variables = {name: value for name, value in os.environ.items() if name != "KERF_SET" or workload != COPY}
        words = [str(self._kerfc), command, str(self._scratch / file), *flags]
        done = subprocess.run(words, env=defaults | variables, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise PeerError(f"kerfc {command} ended with {done.returncode}: {done.stderr.strip()}")
        return done.stdout
