"""Fits the constants of the emulator's time model to the file that scripts/gpu_check.sh wrote."""

from __future__ import annotations

import argparse
import math
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from . import results as result_file
from .card import figure_of
from .errors import PeerError, exit_with
from .kerfc import Json
from .time_model import Constants, Kernel, kernel_of

# The keys of a device file's [model] table, and the largest values that make sense.
LARGEST = {"dram_efficiency": 1.0, "memory_latency_ns": 1e5, "launch_us": 1e3}
FEWEST_CASES = 10
# Errors above this count by their size and not their square, so that a few odd cases cannot rule.
OUTLIER = 0.1
# A constant is fitted only if, in a few cases, halving it moves the estimate by this much.
LEAST_EFFECT, FEWEST_AFFECTED = 0.02, 3


@dataclass(frozen=True)
class Sample:
    name: str
    bound: str
    time_us: float
    kernels: list[Kernel]

    def error(self, constants: Constants) -> float:
        """The logarithm of the estimate over the time."""
        return math.log(sum(kernel.time_us(constants) for kernel in self.kernels) / self.time_us)


def samples_of(results: Json, constants: Constants) -> list[Sample]:
    samples = []
    for name, time_us in result_file.timed(results, "timings").items():
        estimate = results["estimates"].get(name, {})
        # The cost of spills depends on the size of the code, which the counters do not give.
        if not estimate.get("kernels") or any(figures["spill_bytes"] for figures in estimate["kernels"]):
            continue
        kernels = [kernel_of(figures, results["host"]["device_file"]) for figures in estimate["kernels"]]
        if not math.isclose(sum(kernel.time_us(constants) for kernel in kernels), estimate["time_us"], rel_tol=1e-3):
            raise PeerError(f"the estimate of {name} comes from another time model than the one that is fitted here")
        slowest = max(estimate["kernels"], key=lambda figures: figures["time_us"])
        samples.append(Sample(name, slowest["bound"], time_us, kernels))
    return samples


def _is_constrained(key: str, samples: list[Sample], constants: Constants) -> bool:
    halved = constants | {key: constants[key] / 2}
    return sum(abs(one.error(halved) - one.error(constants)) > LEAST_EFFECT for one in samples) >= FEWEST_AFFECTED


def fit(samples: list[Sample], start: Constants) -> Constants:
    """A compass search on the logarithms of the constants."""

    def loss(constants: Constants) -> float:
        return sum(math.hypot(OUTLIER, sample.error(constants)) for sample in samples)

    keys = [key for key in start if _is_constrained(key, samples, start)]
    best, step = start, 0.5
    while step > 1e-4:
        factors = (math.exp(step), math.exp(-step))
        moves = [best | {key: min(best[key] * factor, LARGEST[key])} for key in keys for factor in factors]
        move = min([best, *moves], key=loss)
        if loss(move) < loss(best) - 1e-9:
            best = move
        else:
            step /= 2
    return best


def _held_out_errors(samples: list[Sample], start: Constants) -> list[float]:
    """Each half of the families, under constants that were fitted to the other half."""
    families = sorted({sample.name.partition("/")[0] for sample in samples})
    halves = [[one for one in samples if one.name.partition("/")[0] in families[side::2]] for side in (0, 1)]
    if not halves[1]:
        return []
    fits = [fit(half, start) for half in reversed(halves)]
    return [sample.error(constants) for half, constants in zip(halves, fits, strict=True) for sample in half]


def _row(title: str, errors: list[float]) -> str:
    sizes = sorted(abs(math.expm1(error)) for error in errors)
    bias, tail = math.expm1(statistics.median(errors)), sizes[math.ceil(0.9 * len(sizes)) - 1]
    return f"{title:<34}{len(errors):>6}{bias:>+9.1%}{statistics.median(sizes):>9.1%}{tail:>9.1%}{sizes[-1]:>9.1%}"


def report(samples: list[Sample], start: Constants, fitted: Constants) -> str:
    lines = [f"{'constant':<20}{'before':>10}{'fitted':>10}"]
    for key in start:
        note = "" if _is_constrained(key, samples, start) else "  (kept: too few cases depend on it)"
        lines.append(f"{key:<20}{start[key]:>10.4g}{fitted[key]:>10.4g}{note}")
    lines += ["", f"{'error of the estimate':<34}{'cases':>6}{'bias':>9}{'median':>9}{'90%':>9}{'worst':>9}"]
    lines.append(_row("before", [sample.error(start) for sample in samples]))
    lines.append(_row("fitted", [sample.error(fitted) for sample in samples]))
    for bound in sorted({sample.bound for sample in samples}):
        lines.append(_row(f"  bound by {bound}", [one.error(fitted) for one in samples if one.bound == bound]))
    if held_out := _held_out_errors(samples, start):
        lines.append(_row("on families left out of the fit", held_out))
    worst = sorted(samples, key=lambda sample: -abs(sample.error(fitted)))[:5]
    return "\n".join([*lines, "", *(f"{math.expm1(one.error(fitted)):>+8.1%}  {one.name}" for one in worst)])


def fitted_device_file(results: Json, fitted: Constants, cases: int) -> str:
    host = results["host"]
    card = re.sub(r"^#.*\n", "", host["device_file"].partition("[model]")[0], flags=re.MULTILINE)
    comments = [*result_file.heading(results).splitlines(), f"Fitted to {cases} {host['time_source']} times."]
    lines = [*(f"# {line}" for line in comments), "[model]", *(f"{key} = {fitted[key]:.4g}" for key in fitted)]
    return card + "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/calibrate.sh", description=__doc__)
    parser.add_argument("results", type=Path, metavar="FILE")
    parser.add_argument("--write", type=Path, metavar="DEVICE.toml", help="write a device file with the fitted values")
    options = parser.parse_args()

    results = result_file.load(options.results)
    try:
        start = {key: figure_of(results["host"]["device_file"], key) for key in LARGEST}
        samples, heading = samples_of(results, start), result_file.heading(results)
    except KeyError as error:
        raise PeerError(f"{options.results} lacks the key {error}") from None
    if len(samples) < FEWEST_CASES:
        raise PeerError(f"a fit needs {FEWEST_CASES} cases with a time and an estimate, and there are {len(samples)}")
    fitted = fit(samples, start)
    print(f"{heading}\n\n{report(samples, start, fitted)}")
    if options.write:
        options.write.write_text(fitted_device_file(results, fitted, len(samples)))
    return 0


if __name__ == "__main__":
    exit_with(main)
