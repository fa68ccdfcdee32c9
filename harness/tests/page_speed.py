"""Times report.html with 5,000 changed cases, beside one with a single case."""

import random
import statistics
import tempfile
import time
from pathlib import Path

from page_fixture import case, chromium, compare, kernel

LINES = 120
OPENINGS = 5


def changed_case(number, width):
    # No two sources are alike, so that neither sharing nor compression flatters the page.
    draw = random.Random(number).randrange
    lines = [
        f"  float t{i} = p[{draw(10**6)}] * {draw(999)} + p[i * {width if i % 8 == 0 else 1}];" for i in range(LINES)
    ]
    source = "void k(float* p, int i) {\n" + "\n".join(lines) + "\n}\n"
    size = 4096 + draw(2 ** draw(14, 32))
    time_us = 100 if width == 8 else 90 + draw(50)
    return case(f"family_{number % 50}/N={number}", [kernel(source, width=width)], time_us, size)


def seconds_until(page, selector, action):
    start = time.perf_counter()
    action()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
    return time.perf_counter() - start


def one_visit(browser, file):
    page = browser.new_page()
    seconds = {
        "open": seconds_until(page, "h1", lambda: page.goto(file.as_uri())),
        "list": seconds_until(page, ".filters", lambda: page.keyboard.press("2")),
        "case": seconds_until(page, ".diff", lambda: page.evaluate("document.querySelector('.name a').click()")),
        "plots": seconds_until(page, ".point", lambda: page.keyboard.press("3")),
    }
    page.close()
    return seconds


def main():
    with tempfile.TemporaryDirectory() as top, chromium() as browser:
        openings = []
        for count in (1, 5000):
            base, head = ([changed_case(number, width) for number in range(count)] for width in (8, 4))
            file = compare(Path(top) / str(count), base, head) / "report.html"
            visits = [one_visit(browser, file) for _ in range(OPENINGS)]
            medians = {step: statistics.median(visit[step] for visit in visits) for step in visits[0]}
            openings.append(medians["open"])
            steps = ", ".join(f"{step} {seconds:.2f} s" for step, seconds in medians.items())
            print(f"{count:5} changed, {file.stat().st_size / 1e6:.2f} MB: {steps}")
        print(f"Opening 5,000 cases takes {openings[1] / openings[0]:.1f} times as long as opening one.")


main()
