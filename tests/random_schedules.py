#!/usr/bin/env python3
"""Draws schedules that no scheduler would write, and checks the values of all that the verifier accepts.

Digits come in any order and more than once, with warps, clusters, peeled vectors, other layouts and every memory space.
The emulator checks bounds and races too. A failure prints its fusion, call and schedule as a stage test.
"""

import argparse
import math
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import random_dot_schedules as dots

FUSIONS = [
    "input x: T[A, B]\ninput w: T[B]\ny = x * w + 1\noutput y",
    "input x: T[A, B, C]\ninput v: T[C, B, A]\ny = permute(x, [2, 1, 0]) + v\nz = x > 0\noutput y, z",
    "input x: T[A, B]\nupdate x = x * 2",
    "input x: T[A, B]\ny = softmax(x)\noutput y",
    "input x: T[A, B]\ninput w: T[B]\ny = permute(layer_norm(x, w), [1, 0])\noutput y",
    "input x: T[A, B]\ny = sum(x, 0)\ni = argmax(x, 0)\noutput y, i",
    "input x: T[A, B, C]\nm = max(x, [0, 2], keepdim=true)\ny = x - m\noutput y, m",
    "input x: T[A, B, C]\ninput w: T[A, 1, 1]\ne = exp(w)\ny = x * e - mean(x * e, [0, 2], keepdim=true)\noutput y",
    "input a: T[A, B, 1]\ninput b: T[1, B, C]\nc = sum(cast(a, f32) * b, 1)\noutput c",
    "input x: T[A, B]\ny = x - mean(x, 1, keepdim=true)\nz = sum(cast(x, f32), 0)\noutput y, z",
    "input x: T[A, B, C]\ny = x - mean(x, [1, 2], keepdim=true)\nz = sum(cast(x, f32), [0, 2])\noutput y, z",
    "input x: T[A, B]\ninput ids: i32[A]\ny = sum(index_select(x, 0, ids), 1)\noutput y",
]
Digit = tuple[str, int]  # 0 is open


@dataclass
class Group:
    name: str
    axes: list[int]
    extent: int
    outer: list[Digit] = field(default_factory=list)
    inner: list[Digit] = field(default_factory=list)

    def tile(self) -> int:
        return math.prod(extent for _, extent in self.inner)


def spelled(digits: list[Digit]) -> str:
    return " ".join(f"{binding}({extent or '*'})" for binding, extent in digits)


class Draw:
    def __init__(self, rng: random.Random, kernel: str, wants_cluster: bool, wants_flat: bool) -> None:
        self.rng = rng
        self.wants_cluster = wants_cluster
        self.wants_flat = wants_flat
        self.extents = [int(found[-1]) for found in re.findall(r"^axis \$(\d+) < (.* = )?(\d+)$", kernel, re.MULTILINE)]
        reductions = [set(map(int, re.findall(r"\d+", axes))) for axes in re.findall(r" over ([$\d ]+)", kernel)]
        self.swept = max(reductions, key=lambda axes: sorted(axes, reverse=True), default=set())
        self.has_outer = any(axes != self.swept for axes in reductions)
        self.has_columns = any(not axes & self.swept for axes in reductions)
        self.loads = re.findall(r"^(%\d+) = \w+\[", kernel, re.MULTILINE)
        self.values = re.findall(r"^(%\d+) = ", kernel, re.MULTILINE)
        self.stores = len(re.findall(r"^\w+\[.* = %", kernel, re.MULTILINE))
        self.threads = rng.choice([32, 64, 64, 96, 128])
        self.groups: list[Group] = []
        for axis in range(len(self.extents)):
            if self.groups and (axis in self.swept) == (axis - 1 in self.swept) and rng.random() < 0.2:
                self.groups[-1].axes.append(axis)
                self.groups[-1].extent *= self.extents[axis]
            else:
                self.groups.append(Group(f"g{axis}", [axis], self.extents[axis]))
        if rng.random() < 0.3:
            rng.shuffle(self.groups)
        # Chance alone seldom meets the rules for aligning a group.
        self.aligned = max(self.groups, key=lambda group: group.axes[-1]) if rng.random() < 0.15 else None

    def thread_digits(self) -> list[Digit]:
        """The block's threads, as prime factors."""
        warps = [3] if self.threads == 96 else [2] * (self.threads // 64)
        return [("thread", 2)] * 5 + [(binding, n) for binding in [self.rng.choice(["warp", "thread"])] for n in warps]

    def deal_tiling(self, for_layouts: bool) -> None:
        rng = self.rng
        for digit in self.thread_digits():
            rng.choice(self.groups).inner.append(digit)
        for _ in range(rng.randrange(4)):
            (self.aligned or rng.choice(self.groups)).inner.append(("unroll", rng.choice([2, 2, 3])))
        for group in self.groups:
            rng.shuffle(group.inner)
        if self.aligned or rng.random() < 0.7:
            (self.aligned or rng.choice(self.groups[-2:])).inner.append(("vector", rng.choice([2, 4])))
        for group in self.groups:
            is_swept = group.axes[0] in self.swept
            left = -(-(group.extent + 3) // group.tile())
            if is_swept and (self.has_columns or rng.random() < 0.4) and left <= 12:
                group.inner.insert(0, ("unroll", left))
                continue
            group.outer = [(rng.choice(["serial"] * (4 if is_swept else 1) + ["block"]), rng.choice([0, 0, 0, left]))]
            if rng.random() < 0.4:
                group.outer.insert(rng.randrange(2), (rng.choice(["serial", "block"]), rng.choice([2, 3])))
            if not for_layouts and rng.random() < 0.3:
                group.inner.insert(rng.randrange(max(len(group.inner), 1)), group.outer.pop())

    def deal_to_cluster(self) -> None:
        """Leaves the swept groups no block digit and the others no loop, as a cluster or a last block needs."""
        for group in self.groups:
            was, becomes = ("block", "serial") if group.axes[0] in self.swept else ("serial", "block")
            for digits in (group.outer, group.inner):
                digits[:] = [(becomes if binding == was else binding, extent) for binding, extent in digits]
        if self.rng.random() < 0.8:
            taker = self.rng.choice([group for group in self.groups if group.axes[0] in self.swept])
            digits = self.rng.choice([taker.outer, taker.inner])
            digits.insert(self.rng.randrange(max(len(digits), 1)), ("cluster", self.rng.choice([2, 3, 8])))

    def layout(self, name: str, groups: list[Group]) -> str:
        """Covers the tiles of the groups with the block's threads, if their factors allow."""
        rng = self.rng
        left = {group.name: group.tile() for group in groups}
        digits: dict[str, list[Digit]] = {group.name: [] for group in groups}
        for binding, extent in self.thread_digits():
            if fitting := [name for name, rest in left.items() if rest % extent == 0]:
                taker = rng.choice(fitting)
                left[taker] //= extent
                digits[taker].append((binding, extent))
        wide = rng.choice(groups)
        lanes = math.gcd(left[wide.name], wide.extent, 4)
        left[wide.name] //= lanes
        for taker, own in digits.items():
            own.append(("unroll", left[taker]))
            rng.shuffle(own)
        digits[wide.name].append(("vector", lanes))
        return f"layout {name}: " + ", ".join(
            f"{g.name} = {spelled(digits[g.name])}" for g in rng.sample(groups, len(groups))
        )

    def exchanges(self) -> list[str]:
        rng = self.rng
        lines = []
        for number in range(rng.choice([1, 1, 2])):
            groups = self.groups if rng.random() < 0.6 else rng.sample(self.groups, max(len(self.groups) - 1, 1))
            order = f"[{', '.join(group.name for group in rng.sample(groups, len(groups)))}]"
            shared = (
                "shared" + rng.choice(["", order]) + rng.choice(["", " pad(1)", " pad(4, 32)", " skew(1)", " skew(2)"])
            )
            what = rng.choice(
                [
                    f"keep {rng.choice(self.loads)}",
                    f"keep {rng.choice(self.values)}",
                    f"store {rng.randrange(self.stores)}",
                ]
            )
            if rng.random() < 0.3:
                # The tiling's own digits in another order leave most elements within their warp.
                own = ", ".join(f"{g.name} = {spelled(g.inner)}" for g in rng.sample(self.groups, len(self.groups)))
                lines += [f"layout l{number}: {own}", f"keep {rng.choice(self.loads)} register by l{number}"]
            else:
                lines += [self.layout(f"l{number}", groups), f"{what} {shared} by l{number}"]
        return lines

    def flat_exchange(self) -> list[str]:
        """Makes the tile whole rows, if the first group is not swept and the others are short."""
        rng = self.rng
        rows, *others = self.groups
        for group in self.groups:
            group.outer = [(rng.choice(["block", "serial"]), 0)] if group is rows else []
        for group in others:
            group.inner.insert(0, ("unroll", -(-group.extent // group.tile())))
        lanes = math.gcd(rows.tile(), rng.choice([1, 4, 8]))
        steps = -(-rows.tile() * math.prod(group.extent for group in others) // (self.threads * lanes))
        what = rng.choice([f"keep {rng.choice(self.values)}", f"store {rng.randrange(self.stores)}"])
        return [f"layout flat: * = unroll({steps}) thread({self.threads}) vector({lanes})", f"{what} shared by flat"]

    def finish(self) -> list[str]:
        blocks = self.rng.choice([1, 2, 5])
        if self.aligned:
            # Then all rows of a block have the same head.
            blocks = 4
        rows = next(group for group in self.groups if group.axes[0] not in self.swept)
        rows.outer = [("serial", 0), ("block", blocks)]
        rows.inner = [digit for digit in rows.inner if digit[0] not in ("serial", "block")]
        if self.rng.random() < 0.3:
            next(group for group in self.groups if group is not rows).outer = [("block", 2)]
            blocks *= 2
        columns = self.rng.choice([4, 8, 32])
        dealt = f"serial(*) block({blocks}) thread({columns})"
        listed = (f"{g.name} = {f'thread({self.threads // columns})' if g is rows else dealt}" for g in self.groups)
        return ["layout last: " + ", ".join(listed), "finish by last"]

    def schedule(self) -> str:
        rng = self.rng
        has_layouts = not self.aligned and rng.random() < 0.6
        self.deal_tiling(has_layouts)
        if self.swept and not self.has_columns and (self.has_outer or self.wants_cluster):
            self.deal_to_cluster()
        rest = self.finish() if self.has_columns else []
        flat = self.flat_exchange() if has_layouts and not rest and self.wants_flat else []
        for group in self.groups:
            binding, lanes = group.inner[-1] if group.inner else ("", 1)
            if group is self.aligned:
                rest.append(f"peel {group.name} at {rng.choice([self.loads[0], 'store 0'])}")
            elif binding == "vector" and (group.extent % lanes or rng.random() < 0.1):
                if has_layouts:
                    group.inner[-1] = ("unroll", lanes)
                else:
                    rest.append(
                        f"peel {group.name}" + rng.choice(["", f" at {self.loads[0]}", f" at {rng.choice(self.loads)}"])
                    )
        if self.swept:
            rest.append("sweep " + rng.choice([group.name for group in self.groups if group.axes[0] in self.swept]))
            if not has_layouts and rng.random() < (0.7 if self.has_columns else 0.4):
                rest += [f"keep {load} shared" for load in self.loads[: rng.choice([1, 2])]]
                rest.append(f"prefetch {1 if self.has_columns else rng.choice([1, 2])}")
            elif rng.random() < 0.6:
                rest.append(f"keep {rng.choice(self.values[:4])} {rng.choice(['register', 'shared'])}")
        tiles = [
            f"tile {g.name}[{', '.join(f'${a}' for a in g.axes)}] = {spelled(g.outer + g.inner)}" for g in self.groups
        ]
        head = ["format 3", "scheduler random", "blocks_per_sm 4", rng.choice(["index i32"] * 5 + ["index i64"])]
        return "\n".join(head + tiles + rest + (flat or self.exchanges() if has_layouts else [])) + "\n"


def trial(kerfc: Path, seed: int, folder: Path, features: Counter[str]) -> bool:
    """Draws until a schedule is legal."""
    rng = random.Random(seed)

    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(kerfc), arguments[0], "test.fusion", "--device", "emu:h100", *arguments[1:]]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    has_dots = seed % 6 == 0
    fusion = rng.choice(dots.FUSIONS if has_dots else FUSIONS)
    fusion = fusion.replace("T[", rng.choice(["f16[" if has_dots else "f32[", "f32[", "f16[", "bf16[", "f64["]))
    extents = dots.EXTENTS if has_dots else [2, 3, 8, 12, 17, 24, 33, 64, 70]
    sizes = [f"{symbol}={rng.choice(extents)}" for symbol in "ABC" if symbol in fusion]
    if "input x" in fusion and rng.random() < 0.2:
        sizes.append(f"x.offset={rng.randrange(1, 8)}")
    fusion = f"# call: {' '.join(sizes)}\n{fusion}\n"
    (folder / "test.fusion").write_text(fusion)
    kernel = run("emit", "--stage", "kernel").stdout
    if kernel.count("# kernel") != 1:
        return True
    wants_cluster = rng.random() < 0.3
    wants_flat = rng.random() < 0.3
    given = run("emit", "--stage", "schedule").stdout if has_dots else ""
    for _ in range(100):
        schedule = dots.draw(rng, given) if has_dots else Draw(rng, kernel, wants_cluster, wants_flat).schedule()
        (folder / "test.schedule").write_text(schedule)
        done = run("run", "--check", "--schedule", "test.schedule")
        if "the schedule is illegal" in done.stderr:
            continue
        if done.returncode != 0:
            print(f"# seed {seed}\n{fusion}\n=== given schedule\n{schedule}\n{done.stderr}", flush=True)
        features.update(
            {
                "schedules",
                *re.findall(
                    r"\b(?:warp|cluster|peel|at|layout|register by|store|skew|finish|prefetch|flat|\w*ma|tensor)\b",
                    schedule,
                ),
            }
        )
        return done.returncode == 0
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kerfc", type=Path)
    parser.add_argument("--seed", type=int, default=1, help="of the first trial")
    parser.add_argument("--count", type=int, default=100)
    arguments = parser.parse_args()
    features: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        seeds = range(arguments.seed, arguments.seed + arguments.count)
        failures = sum(not trial(arguments.kerfc.resolve(), seed, Path(folder), features) for seed in seeds)
    print(f"{failures} failures; " + ", ".join(f"{count} {name}" for name, count in features.most_common()))
    # A verifier that refuses nearly all would pass otherwise.
    return 1 if failures or 2 * features["schedules"] < arguments.count else 0


if __name__ == "__main__":
    sys.exit(main())
