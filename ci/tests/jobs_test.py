"""The gate and the nightly job, on shallow clones of a small project and against a comment API on loopback.

usage: KERF=build/bin/kerf jobs_test.py
"""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

CI = Path(__file__).resolve().parents[1]
REFACTOR = "Tidy up\n\nKerf-Change: refactor"

CONFIG = """
build = 'test -z "$GITHUB_TOKEN$GITLAB_TOKEN" && sh -n case'
profiles = true
repeats = 1
[[suite]]
name = "bench"
kind = "command"
command = "sh bench.sh"
"""

PROGRAM = r"""
record() { printf '{"format": 1, %s}\n' "$1" >>"$KERF_RECORD"; }
value=1 time=100 outcome=passed
. ./case
record '"event": "begin", "case": "a"'
record '"event": "kernel", "name": "k", "language": "cpp", "source": "int k() { return '$value'; }"'
[ "$KERF_MODE" != profile ] || record '"event": "profile", "time_source": "'${source:-estimated}'", "time_us": '$time
record '"event": "end", "case": "a", "outcome": "'$outcome'"'
"""


class CommentApi(BaseHTTPRequestHandler):
    """The comments of pull request 7 of GitHub's o/r, and the notes of merge request 7 of GitLab's project 3."""

    def respond(self):
        url, comments = urlsplit(self.path), self.server.comments
        is_github = url.path.startswith("/repos/")
        thread = "/repos/o/r/issues/7/comments" if is_github else "/projects/3/merge_requests/7/notes"
        edit = ("PATCH", "/repos/o/r/issues/comments") if is_github else ("PUT", thread)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}").get("body", "")
        parent, _, number = url.path.rpartition("/")
        status, reply = 200, {}
        if (self.headers["Authorization"] != "Bearer good") if is_github else (self.headers["PRIVATE-TOKEN"] != "good"):
            status = 403
        elif len(body) > 65_536:
            status = 422
        elif (self.command, url.path) == ("GET", thread):
            page, size = (int(parse_qs(url.query)[key][0]) for key in ("page", "per_page"))
            reply = [{"id": i, "body": text} for i, text in enumerate(comments)][(page - 1) * size : page * size]
        elif (self.command, url.path) == ("POST", thread):
            comments.append(body)
        elif (self.command, parent) == edit:
            comments[int(number)] = body
        else:
            status = 404
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = do_PUT = respond  # noqa: N815

    def log_message(self, *_):
        pass


class Job(unittest.TestCase):
    def setUp(self):
        self.top = Path(tempfile.mkdtemp(prefix="kerf tést "))
        self.addCleanup(shutil.rmtree, self.top)
        self.origin, self.clone = self.top / "origin", self.top / "clone"
        # Nothing else is inherited: these tests may themselves run in a CI job, with a real token.
        self.env = {
            "PATH": os.environ["PATH"],
            "KERF": str(Path(os.environ["KERF"]).resolve()),
            "HOME": str(self.top),
            "KERF_CACHE": str(self.top / "cache"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        (self.top / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
        self.origin.mkdir()
        self.git("init", "-b", "main")
        (self.origin / "kerf.toml").write_text(CONFIG)
        (self.origin / "bench.sh").write_text(PROGRAM)
        self.commit("")

    def git(self, *arguments, cwd=None):
        done = subprocess.run(["git", *arguments], cwd=cwd or self.origin, env=self.env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def commit(self, case, message="Step"):
        (self.origin / "case").write_text(case)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", message)
        return self.git("rev-parse", "--short=8", "HEAD")

    def job(self, status, script, *arguments, **env):
        """Runs the script in a new clone, of depth 1, of the origin's current branch."""
        shutil.rmtree(self.clone, ignore_errors=True)
        self.git("clone", "--depth=1", self.origin.as_uri(), self.clone)
        done = subprocess.run(
            [CI / script, *arguments], cwd=self.clone, env=self.env | env, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def output(self, name):
        return (self.clone / "kerf-out" / name).read_text()


class Gate(Job):
    def setUp(self):
        super().setUp()
        self.git("switch", "-c", "topic")
        server = HTTPServer(("127.0.0.1", 0), CommentApi)
        self.comments = server.comments = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        url = f"http://127.0.0.1:{server.server_port}"
        self.github = {"GITHUB_API_URL": url, "GITHUB_REPOSITORY": "o/r", "GITHUB_REF": "refs/pull/7/merge"}
        self.gitlab = {"CI_API_V4_URL": url, "CI_MERGE_REQUEST_PROJECT_ID": "3", "CI_MERGE_REQUEST_IID": "7"}

    def gate(self, status, *arguments, **env):
        return self.job(status, "gate.sh", *arguments, **env)

    def add_commits(self, count):
        branch = self.git("symbolic-ref", "HEAD")
        commit = f"commit {branch}\ncommitter A <a@example.com> now\ndata 4\nStep\n"
        stream = f"{commit}from {branch}^0\n{commit * (count - 1)}"
        command = ["git", "fast-import", "--quiet", "--date-format=now"]
        subprocess.run(command, input=stream, text=True, cwd=self.origin, env=self.env, check=True)

    def test_only_accepted_regressions_pass(self):
        self.commit("value=2")
        self.gate(0)
        self.commit("value=2 time=120")
        self.gate(1)
        self.assertIn("**Failed.**", self.output("comment.md"))
        (self.origin / "accepted-regressions.toml").write_text("[[accept]]\ncases='a'\nlimit=1.3\nreason='Exact'")
        self.commit("value=2 time=120")
        self.gate(0)

    def test_a_refactoring_allows_no_difference(self):
        self.commit("unused=1", REFACTOR)
        self.gate(0)
        self.commit("value=2", REFACTOR.lower())
        self.gate(1)
        self.assertIn("marked as a refactoring", self.output("comment.md"))
        self.commit("value=2", "Tidy up\n\nKerf-Change: refactr")
        self.assertIn("the only kind is 'refactor'", self.gate(2))

    def test_a_refactoring_among_other_commits_is_checked_alone(self):
        self.commit("value=2")
        self.commit("value=2 unused=1", REFACTOR)
        self.gate(0)
        false_claim = self.commit("value=3", REFACTOR)
        self.commit("value=4")
        self.gate(1, "--no-host-timing")
        self.assertTrue(self.output("comment.md").startswith(f"**Failed.** Commit {false_claim}"))

    def test_a_shallow_clone_is_deepened_to_the_targets_merge_base_only(self):
        self.git("switch", "-c", "release")
        self.add_commits(700)
        fork = self.commit("value=2 time=200")
        self.git("switch", "-c", "fix")
        false_claim = self.commit("value=3 time=200", REFACTOR)
        self.add_commits(70)
        self.git("switch", "release")
        self.commit("value=4 time=50")
        self.add_commits(70)
        self.git("switch", "fix")
        for arguments, env in [
            ([], {"GITHUB_BASE_REF": "release"}),
            ([], {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "release"}),
            (["--target", "release"], {}),
        ]:
            self.assertIn("deepening", self.gate(1, *arguments, **env))
            summary = json.loads(self.output("summary.json"))
            self.assertEqual((summary["base"][:8], summary["exit_status"]), (fork, 0))
            self.assertIn(false_claim, self.output("comment.md"))
            self.assertEqual(self.git("rev-parse", "--is-shallow-repository", cwd=self.clone), "true")
        self.assertIn("cannot fetch the target branch 'absent'", self.gate(2, "--target", "absent"))

    def test_the_merge_commit_of_a_pull_request_is_held_against_the_targets_tip(self):
        self.commit("unused=1", REFACTOR)
        self.git("switch", "main")
        (self.origin / "bench.sh").write_text(PROGRAM.replace("value=1", "value=5"))
        tip = self.commit("")
        self.git("switch", "-c", "merged")
        self.git("merge", "--no-edit", "topic")
        self.gate(0)
        self.assertIn(tip, self.output("summary.json"))
        self.assertIn("**Passed.** This is marked as a refactoring", self.output("comment.md"))

    def test_a_restored_cache_serves_the_base_in_another_job(self):
        self.commit("value=2")
        self.assertNotIn("(cached)", self.gate(0, GITHUB_RUN_ID="1"))
        shutil.make_archive(self.top / "saved", "tar", self.top / "cache")
        shutil.rmtree(self.top / "cache")
        shutil.unpack_archive(self.top / "saved.tar", self.top / "cache")
        self.commit("value=3")
        log = self.gate(0, GITHUB_RUN_ID="2")
        self.assertRegex(log, r"generate base .*\(cached\)")
        self.assertNotIn("build base", log)

    def test_one_comment_is_kept_up_to_date(self):
        for env in (self.github | {"GITHUB_TOKEN": "good"}, self.gitlab | {"GITLAB_TOKEN": "good"}):
            self.comments[:] = ["Looks fine"] * 130
            self.commit("value=2 time=120")
            self.gate(1, **env, GITHUB_STEP_SUMMARY=str(self.top / "page"))
            self.assertIn(self.output("report.md"), self.comments[130])
            self.assertIn(self.output("report.md"), (self.top / "page").read_text())
            self.commit("if")
            self.gate(2, **env)
            self.assertEqual(self.comments[:-1], ["Looks fine"] * 130)
            self.assertRegex(self.comments[130], r"(?s)Cannot tell.*\n    kerf: error: the build of the head failed")

    def test_a_refused_comment_leaves_the_verdict_alone(self):
        self.commit("value=2")
        self.assertIn("403", self.gate(0, **self.github, GITHUB_TOKEN="read-only"))
        self.assertEqual(self.comments, [])

    def test_a_long_comment_is_cut_and_says_so(self):
        (self.top / "long.md").write_text("a line\n" * 10_000)
        env = self.env | self.github | {"GITHUB_TOKEN": "good"}
        subprocess.run(["python3", CI / "comment.py", self.top / "long.md"], env=env, check=True)
        self.assertRegex(self.comments[0], r"(?s)The end is left out.*\na line\n\Z")


class Nightly(Job):
    def night(self, status, case):
        self.commit(f"source=measured {case}")
        return self.job(status, "nightly.sh", self.top / "store", "--samples", "5")

    def statuses(self):
        return [json.loads(self.output(f"{name}/summary.json"))["exit_status"] for name in ("latest", "reference")]

    def test_slow_drift_shows_against_the_reference(self):
        self.assertIn("this run takes its place", self.night(0, "time=100"))
        self.night(0, "time=103")
        self.night(1, "time=106")
        self.assertEqual(self.statuses(), [0, 1])
        self.assertIn("**Failed.** Against the pinned reference", self.output("nightly.md"))
        self.job(0, "nightly.sh", self.top / "store", "--pin")
        self.night(0, "time=107")
        self.assertIn("has no run 'absent'", self.job(2, "nightly.sh", self.top / "store", "--pin", "absent"))

    def test_an_incomplete_night_is_not_stored_and_other_hardware_cannot_tell(self):
        self.night(0, "")
        first = (self.top / "store/latest").resolve()
        self.assertIn("not stored", self.night(2, "; [ $KERF_MODE != profile ] || outcome=failed"))
        self.assertEqual(list((self.top / "store/runs").iterdir()), [first])
        run = first / "kerf-run.json"
        run.write_text(run.read_text().replace('"hardware":"', '"hardware":"Another '))
        self.assertIn("different hardware", self.night(2, ""))
        self.night(2, "")
        self.assertEqual(self.statuses(), [0, 2])

    def test_a_case_that_keeps_failing_never_passes(self):
        for _ in range(2):
            self.commit("outcome=failed")
            self.job(1, "nightly.sh", self.top / "store")
        self.assertIn("A case fails in this run", self.output("nightly.md"))

    def test_old_runs_go_but_the_reference_stays(self):
        self.night(0, "")
        runs = self.top / "store/runs"
        (self.top / "store/latest").resolve().rename(runs / "1999-01-01T0Z-pinned")
        (self.top / "store/latest").unlink()
        self.job(0, "nightly.sh", self.top / "store", "--pin", "1999-01-01T0Z-pinned")
        for name in ["notes"] + [f"2000-01-{day:02}T0Z-old" for day in range(1, 32)]:
            (runs / name).mkdir()
        self.night(0, "")
        names = sorted(run.name for run in runs.iterdir())
        self.assertEqual((names[:2], len(names)), (["1999-01-01T0Z-pinned", "2000-01-03T0Z-old"], 32))


if __name__ == "__main__":
    unittest.main()
