"""Fails if the manual has a dead link or names a missing file, or if a page misquotes the stage test that it shows."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
QUOTED = {"docs/softmax.md": "softmax.stages", "docs/reference/schedules.md": "by_hand/*.stages"}
# What a guide has the reader write.
EXAMPLES = {"schedulers/cuda/one_block.cpp"}
CODE = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
PARTS = "base|benchmarks|ci|core|emulator|harness|python|runtime|schedulers|scripts|tests|tools"


def prose(page: Path) -> str:
    return CODE.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults_of(page: Path) -> Iterator[str]:
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link to {path}#{anchor} is dead"
    for path in re.findall(rf"`((?:{PARTS})/[\w./-]*)[` ]", prose(page)):
        if not (ROOT / path).exists() and path not in EXAMPLES:
            yield f"there is no {path}"
    if test := QUOTED.get(str(page.relative_to(ROOT))):
        for block in CODE.findall(page.read_text()):
            if not any(block in file.read_text() for file in (ROOT / "tests/stages").glob(test)):
                yield f"tests/stages/{test} does not have\n{block}"


if __name__ == "__main__":
    sys.exit("\n".join(f"{page.relative_to(ROOT)}: {fault}" for page in PAGES for fault in faults_of(page)) or 0)
