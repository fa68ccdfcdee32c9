"""The steps of a GPU check. Each takes a batch of names, and answers for all of them or raises a PeerError."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .errors import PeerError
from .kerfc import Json, Kerfc
from .workloads import Case

DEVICE = "cuda:0"
# A batch that takes longer has hung.
BATCH_SECONDS = 900
# kerf_bench asks the device once for each case, so its iterations only repeat that answer.
SHORTEST_TIME = "--benchmark_min_time=0.000001"

Answers = dict[str, Json]


class OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class Steps:
    build: Path
    scratch: Path
    deadline: float
    time_source: str
    cases: dict[str, Case]

    @property
    def kerfc(self) -> Kerfc:
        return Kerfc(self.build / "bin/kerfc")

    def toolkit(self) -> str:
        """Also proves that kerf_bench starts, finds NVRTC, and sees the same kind of device as this process."""
        context = self._bench([next(iter(self.cases))], {"KERF_MODE": "generate"})["context"]
        if context["time_source"] != self.time_source:
            raise PeerError(f"kerf_bench opened {context['device']}, whose times are {context['time_source']}")
        return str(context["toolkit"])

    def test_names(self, pattern: str) -> list[str]:
        flags = ["--gtest_list_tests", f"--gtest_filter={pattern}", f"--gtest_output=json:{self._answer}"]
        suites = self._json_from([self.build / "bin/kerf_tests", *flags])["testsuites"]
        names = [f"{suite['name']}.{test['name']}" for suite in suites for test in suite["testsuite"]]
        if not names:
            raise PeerError(f"no test matches '{pattern}'")
        return names

    def tests(self, names: list[str]) -> Answers:
        flags = ["--gtest_brief=1", f"--gtest_filter={':'.join(names)}", f"--gtest_output=json:{self._answer}"]
        suites = self._json_from([self.build / "bin/kerf_tests", *flags])["testsuites"]
        return {
            f"{suite['name']}.{test['name']}": {"outcome": "passed"}
            if test["result"] == "COMPLETED"
            else {"skipped": True}
            for suite in suites
            for test in suite["testsuite"]
        }

    def timings(self, names: list[str]) -> Answers:
        answers = {}
        for entry in self._bench(names, {})["benchmarks"]:
            source, _, schedulers = entry["label"].partition(":")
            if source != self.time_source or entry["time_unit"] != "us":
                raise PeerError(f"kerf_bench gave {source} times in {entry['time_unit']}")
            figures = {key: entry[key] for key in ("bytes_per_second", "share_of_copy") if key in entry}
            timing = {"time_us": entry["real_time"], "time_source": source, "schedulers": schedulers.split()}
            answers[entry["name"].removesuffix("/manual_time")] = timing | figures
        return answers

    def estimates(self, names: list[str]) -> Answers:
        device = f"emu:{self.scratch / 'device.toml'}"
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            calls = pool.map(lambda name: self.kerfc.profile(self.cases[name], device), names)
            return dict(zip(names, calls, strict=True))

    def translations(self, names: list[str]) -> Answers:
        return self._torch_worker("check", names, DEVICE)

    def torch(self, names: list[str]) -> Answers:
        return self._torch_worker("time", names, DEVICE if self.time_source == "measured" else "cpu")

    def ctest_names(self) -> list[str]:
        listing = json.loads(self._run(["ctest", "--test-dir", self.build, "--show-only=json-v1"]))
        return [test["name"] for test in listing["tests"]]

    def ctest(self, names: list[str]) -> Answers:
        pattern = f"^({'|'.join(map(re.escape, names))})$"
        command: list[str | Path] = ["ctest", "--test-dir", self.build, "--output-on-failure", "--no-tests=error"]
        self._run([*command, "-R", pattern], {"KERF_DEVICE": ""})
        return {name: {"outcome": "passed"} for name in names}

    @property
    def _answer(self) -> Path:
        return self.scratch / "answer.json"

    def _bench(self, names: list[str], variables: dict[str, str]) -> Json:
        flags = [f"--benchmark_filter=^({'|'.join(names)})/manual_time$", f"--benchmark_out={self._answer}"]
        return self._json_from([self.build / "bin/kerf_bench", SHORTEST_TIME, *flags], variables)

    def _torch_worker(self, job: str, names: list[str], device: str) -> Answers:
        flags = [f"--kerfc={self.kerfc.program}", f"--device={device}", f"--out={self._answer}"]
        return self._json_from([sys.executable, "-m", f"{__package__}.torch_worker", job, *names, *flags])

    def _json_from(self, command: list[str | Path], variables: dict[str, str] | None = None) -> Json:
        self._answer.unlink(missing_ok=True)
        printed = self._run(command, variables)
        try:
            answer: Json = json.loads(self._answer.read_text())
        except (OSError, ValueError):
            raise PeerError(f"{Path(command[0]).name} left no results\n{printed[-4000:]}") from None
        return answer

    def _run(self, command: list[str | Path], variables: dict[str, str] | None = None) -> str:
        program, left = Path(command[0]).name, self.deadline - time.monotonic()
        environment = {**os.environ, "KERF_DEVICE": DEVICE, **(variables or {})}
        with subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                printed = process.communicate(timeout=min(left, BATCH_SECONDS))[0]
            except subprocess.TimeoutExpired:
                if left < BATCH_SECONDS:
                    raise OutOfTimeError from None
                raise PeerError(f"{program} did not end within {BATCH_SECONDS} s") from None
            finally:
                # Its children too, so that none keeps the GPU busy under a later timing.
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            last_line = printed.strip().rpartition("\n")[2]
            raise PeerError(f"{program} ended with {process.returncode}: {last_line}\n{printed[-4000:]}".strip())
        return printed
