"""Draws schedules of dots for random_schedules.py: any tile, instruction, pipeline, staging layout and swizzle."""

import random
import re

FUSIONS = [
    "input x: T[A, B]\ninput w: T[B, C]\ninput b: T[C]\ny = matmul(x, w) + b\noutput y",
    "input x: T[3, B, A]\ninput w: T[C, B]\nh = permute(x, [0, 2, 1])\ny = linear(h, w) * linear(h, w + 1)\noutput y",
    "input x: T[A, B]\ninput w: i8[C, B]\ny = linear(x, w)\noutput y",
    "input x: T[A, B]\ninput w: i8[B, C]\ny = matmul(x, w)\noutput y",
    "input x: i8[A, B]\ninput w: i8[C, B]\ny = linear(cast(x, i32), cast(w, i32))\noutput y",
    "input x: T[A, C]\ninput k: T[B, C]\ny = attention(x, k, k, 0.1, causal=true)\noutput y",
]
EXTENTS = [12, 16, 33, 40, 64, 96, 136]


def draw(rng: random.Random, given: str) -> str:
    """`given` is the scheduler's schedule, which says what the groups and the operands are."""
    instruction = rng.choice(["mma", "wgmma"] if "multiply" in given else ["fma"])
    is_nested = "tile d1" in given
    warps = rng.choice([4, 8] if instruction == "wgmma" else [1, 2, 3])
    column_warps = 1 if instruction == "wgmma" or is_nested else rng.choice([1, 2])
    rows = 2 if instruction == "wgmma" else rng.choice([1, 2, 2, 4])
    columns, vector = rng.choice([1, 2, 3, 4, 6]), rng.choice([2, 2, 8])
    depth = rng.choice([4, 16, 32, 48, 64])
    term_warps = 1 if instruction == "wgmma" or is_nested else rng.choice([1, 1, 2, 3])
    splits = rng.choice([1, 1, 2, 5]) if term_warps == 1 else 1
    digits = {
        "m": f"block(*) warp({warps}) unroll({rows}) thread(8)",
        "k": f"serial(*) block({splits}) warp({term_warps}) unroll({depth})",
        "n": f"block(*) warp({column_warps}) unroll({columns}) thread(4) vector({vector})",
    }
    tiles = {"m": warps * rows * 8, "k": term_warps * depth, "n": column_warps * columns * 4 * vector}
    tiles |= {
        name: int(extent) for name, extent in re.findall(r"^tile (d\d+)\S* = unroll\((\d+)\)", given, re.MULTILINE)
    }
    lines = ["format 3", "scheduler random", rng.choice(["index i32"] * 5 + ["index i64"])]
    for head, name, old in re.findall(r"^(tile (\w+)\[.*?\] = )([^#\n]*)", given, re.MULTILINE):
        lines.append(head + digits.get(name, old))
    lines += ["sweep k", f"multiply {instruction}", f"stages {rng.randint(1, 5)}", f"band {rng.choice([1, 1, 2, 3])}"]
    lines += ["peel n"] * (rng.random() < 0.5) + ["copies tensor"] * (instruction == "wgmma" and rng.random() < 0.5)
    for at, (value, *order) in enumerate(re.findall(r"^keep (%\d+) shared\[(\w+), (\w+)\]", given, re.MULTILINE)):
        if rng.random() < 0.25:
            order.reverse()
        threads = warps * column_warps * term_warps * 32
        dealt = []
        for name in reversed(order):
            lanes = rng.choice([n for n in (1, 2, 4, 8, 8, 16) if tiles[name] % n == 0]) if name == order[1] else 1
            count = rng.choice([n for n in range(1, threads + 1) if tiles[name] // lanes % n == 0][-3:])
            threads //= count
            dealt.append(f"{name} = unroll({tiles[name] // lanes // count}) thread({count}) vector({lanes})")
        rng.shuffle(dealt)
        swizzle = rng.choice(["", "swizzle(32)", "swizzle(32)", "swizzle(64)", "swizzle(128)"])
        lines += [f"layout l{at}: {', '.join(dealt)}", f"keep {value} shared[{', '.join(order)}] {swizzle} by l{at}"]
    return "\n".join(lines) + "\n"
