"""Posts a Markdown file on the CI job's pull or merge request, in place of the comment that an earlier run left.

usage: comment.py FILE
"""

import json
import os
import sys
import urllib.error
import urllib.request
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

MARKER = "<!-- kerf gate -->\n"
CUT_NOTICE = "*The end is left out. The job's artifacts hold all of it.*\n\n"
MOST_CHARACTERS = 65_536
PAGE_SIZE = 100
TIMEOUT_SECONDS = 60


@dataclass
class Thread:
    comments_url: str
    edit_url: str  # Followed by a comment's id.
    edit_method: str
    token_header: tuple[str, str]

    def call(self, method: str, url: str, body: str | None = None) -> Any:
        data = None if body is None else json.dumps({"body": body}).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
        request.add_unredirected_header(*self.token_header)
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)

    def marked_comments(self) -> list[int]:
        found: list[int] = []
        for page in count(1):
            comments = self.call("GET", f"{self.comments_url}?per_page={PAGE_SIZE}&page={page}")
            found += [comment["id"] for comment in comments if (comment["body"] or "").startswith(MARKER)]
            if len(comments) < PAGE_SIZE:
                break
        return found

    def post(self, body: str) -> None:
        for comment in self.marked_comments():
            try:
                self.call(self.edit_method, f"{self.edit_url}/{comment}", body)
                return
            except urllib.error.HTTPError as error:
                if error.code not in (403, 404):  # It is someone else's, or was just deleted.
                    raise
        self.call("POST", self.comments_url, body)


def find_thread() -> Thread | None:
    env = os.environ
    if env.get("GITHUB_TOKEN") and env.get("GITHUB_REF", "").startswith("refs/pull/"):
        issues = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/issues"
        comments = f"{issues}/{env['GITHUB_REF'].split('/')[2]}/comments"
        return Thread(comments, f"{issues}/comments", "PATCH", ("Authorization", f"Bearer {env['GITHUB_TOKEN']}"))
    if env.get("GITLAB_TOKEN") and env.get("CI_MERGE_REQUEST_IID"):
        project = f"{env['CI_API_V4_URL']}/projects/{env['CI_MERGE_REQUEST_PROJECT_ID']}"
        notes = f"{project}/merge_requests/{env['CI_MERGE_REQUEST_IID']}/notes"
        return Thread(notes, notes, "PUT", ("PRIVATE-TOKEN", env["GITLAB_TOKEN"]))
    return None


def as_comment(text: str) -> str:
    if len(MARKER + text) <= MOST_CHARACTERS:
        return MARKER + text
    # The notice goes first, since the cut may fall inside a code block.
    body = (MARKER + CUT_NOTICE + text)[:MOST_CHARACTERS]
    return body[: body.rindex("\n") + 1]


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    try:
        if thread := find_thread():
            thread.post(as_comment(Path(sys.argv[1]).read_text(encoding="utf-8", errors="replace")))
        else:
            print("kerf: there is no pull or merge request to comment on", file=sys.stderr)
    except KeyError as error:
        sys.exit(f"kerf: cannot comment without {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"kerf: cannot comment: {error}")


if __name__ == "__main__":
    main()
