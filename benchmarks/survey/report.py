"""The ranking and the means of a survey on one device, beside their targets."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from peers.workloads import Case

from .bench import LEAST_SHARE, Json

# Of the geometric mean, and of the worst case.
COPY_TARGETS = 1.10, 1.5
TUNED_TARGETS = 1.03, 1.15
DRAM_TARGETS = 1.05, 1.15
ARITHMETIC = ("issue", "special_function", "f64", "tensor")
SECOND_READ = "second read"


@dataclass
class Row:
    case: Case
    is_random: bool
    profile: Json
    input_bytes: int
    copy_us: float | None = None  # of a large case
    tuned: Json | None = None

    @property
    def over_copy(self) -> float:
        assert self.copy_us is not None
        return float(self.profile["time_us"]) / self.copy_us

    @property
    def over_best(self) -> float | None:
        return self.tuned["default_us"] / self.tuned["best_us"] if self.tuned else None

    @property
    def dram_over_ideal(self) -> float:
        return float(self.profile["dram_bytes"] / max(self.profile["ideal_bytes"], 1))

    @property
    def dram_over_allowed(self) -> float:
        again = self.input_bytes if self.profile["is_too_long_to_hold"] else 0
        return float(self.profile["dram_bytes"] / (self.profile["ideal_bytes"] + again))

    @property
    def bound(self) -> str:
        """The model's, but where DRAM is busy with rows that were too long to hold."""
        reads_twice = self.profile["is_too_long_to_hold"] and self.dram_over_ideal > DRAM_TARGETS[1]
        return SECOND_READ if self.profile["bound"] == "dram" and reads_twice else str(self.profile["bound"])

    def fields(self) -> dict[str, str]:
        schedulers = self.profile["schedulers"]
        return {
            "over copy": f"{self.over_copy:.2f}" if self.copy_us else "",
            "over best": f"{self.over_best:.3f}" if self.over_best else "",
            "us": f"{self.profile['time_us']:.1f}",
            "bound": self.bound,
            "DRAM": f"{self.dram_over_ideal:.2f}" if self.profile["dram_bytes"] else "",
            "spills": str(self.profile["spill_bytes"] or ""),
            "case": self.case.name,
            "kernels": "+".join(schedulers) if len(schedulers) <= 3 else str(len(schedulers)),
            "best set": self.tuned["set"] if self.tuned and self.over_best != 1 else "",
        }


def _print_table(title: str, rows: Sequence[dict[str, str]], top: int) -> None:
    if not rows or top == 0:
        return
    print(f"\n{title}" + (f" ({top} of {len(rows)})" if len(rows) > top else ""))
    shown = rows[:top]
    widths = {name: max(len(row[name]) for row in shown) for name in shown[0]}
    for row in [{name: name for name in widths}, *shown]:
        print("".join(f"  {row[name]:<{max(width, len(name))}}" for name, width in widths.items() if width).rstrip())


def _print_families(large: list[Row], top: int) -> None:
    families: dict[str, list[Row]] = {}
    for row in large:
        families.setdefault(row.case.workload.family, []).append(row)
    means = {name: statistics.geometric_mean(row.over_copy for row in rows) for name, rows in families.items()}
    table = [
        {
            "over copy": f"{means[name]:.2f}",
            "worst": f"{max(row.over_copy for row in families[name]):.2f}",
            "cases": str(len(families[name])),
            "mostly": statistics.mode(row.bound for row in families[name]),
            "family": name,
        }
        for name in sorted(families, key=lambda name: -means[name])
    ]
    _print_table("Families", table, top)


def _measure(name: str, ratios: list[float], targets: tuple[float, float], excused: int = 0) -> dict[str, str]:
    mean, above = statistics.geometric_mean(ratios), sum(ratio > targets[1] for ratio in ratios)
    # No counter tells whether the arithmetic or the second read was needed.
    verdict = "MISSED" if mean > targets[0] or above > excused else "UNCLEAR" if excused else "met"
    return {
        "": verdict,
        "measure": name,
        "cases": str(len(ratios)),
        "mean": f"{mean:.3f}",
        "target": f"{targets[0]:.2f}",
        "worst": f"{max(ratios):.2f}",
        "beyond the limit": f"{above} above {targets[1]}"
        + (f", of which arithmetic or a second read bounds {excused}" if excused else ""),
    }


def _fault(name: str, rows: list[Row], counter: str) -> dict[str, str]:
    count = sum(row.profile[counter] > 0 for row in rows)
    blanks = dict.fromkeys(("mean", "target", "worst"), "")
    verdict = {"": "MISSED" if count else "met", "measure": name, "cases": str(len(rows))}
    return verdict | blanks | {"beyond the limit": f"{count} have some"}


def _measures(rows: list[Row], large: list[Row], has_counters: bool) -> list[dict[str, str]]:
    measures = []
    for name, is_random in (("suite", False), ("random sizes", True)):
        if own := [row for row in large if row.is_random == is_random]:
            excused = sum(row.over_copy > COPY_TARGETS[1] and row.bound in (*ARITHMETIC, SECOND_READ) for row in own)
            measures.append(_measure(f"time over a copy's, {name}", [r.over_copy for r in own], COPY_TARGETS, excused))
    if tuned := [row.over_best for row in large if row.over_best]:
        measures.append(_measure("time over the tuned best", tuned, TUNED_TARGETS))
    if large and has_counters:
        measures.append(_measure("DRAM over allowed bytes", [row.dram_over_allowed for row in large], DRAM_TARGETS))
    measures.append(_fault("spills", rows, "spill_bytes"))
    if has_counters:
        measures.append(_fault("bank conflicts", rows, "bank_conflicts"))
    return measures


def report(rows: list[Row], top: int) -> bool:
    """Says whether all targets are met."""

    def print_cases(title: str, values: dict[int, float], limit: float) -> None:
        found = sorted((at for at, value in values.items() if value > limit), key=lambda at: -values[at])
        _print_table(title, [rows[at].fields() for at in found], top)

    large = {at: row for at, row in enumerate(rows) if row.copy_us}
    has_counters = rows[0].profile["time_source"] == "estimated"
    print_cases("Farthest from a copy", {at: row.over_copy for at, row in large.items()}, 0)
    _print_families(list(large.values()), top)
    print_cases("Farthest from the tuned best", {at: row.over_best or 1 for at, row in large.items()}, 1)
    print_cases("Most DRAM bytes", {at: row.dram_over_allowed for at, row in large.items()}, DRAM_TARGETS[1])
    for title, counter in (("Spills", "spill_bytes"), ("Bank conflicts", "bank_conflicts")):
        print_cases(title, {at: row.profile[counter] for at, row in enumerate(rows)}, 0)
    short = {at: LEAST_SHARE - row.dram_over_ideal for at, row in large.items() if has_counters}
    print_cases("UNCLEAR: too fast, since their samples moved fewer bytes than they must", short, 0)
    measures = _measures(rows, list(large.values()), has_counters)
    _print_table("Geometric means, over the cases of 16 MB or more", measures, len(measures))
    return all(measure[""] == "met" for measure in measures) and max(short.values(), default=0) <= 0


def report_impossible(rows: list[Row], peak_bytes_per_us: float) -> bool:
    """Says whether no case beats the peak, or moves less than it must."""
    rates = [row.profile["dram_bytes"] / row.profile["time_us"] / peak_bytes_per_us for row in rows]
    print(f"The fastest reaches {max(rates):.1%} of the peak")
    too_fast = [row.fields() for row, rate in zip(rows, rates, strict=True) if rate > 1]
    too_few = [row.fields() for row in rows if row.dram_over_ideal < LEAST_SHARE]
    _print_table("Above the peak", too_fast, len(rows))
    _print_table(f"Short of {LEAST_SHARE} of the ideal DRAM bytes", too_few, len(rows))
    return not too_fast and not too_few
