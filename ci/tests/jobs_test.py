"""The gate and the nightly job, on shallow clones of a small project and against a comment API on loopback.

usage: KERF=build/bin/kerf jobs_test.py
"""

import base64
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
TOKEN = "a-token-of-the-job"

CONFIG = """
build = 'test -z "$GITHUB_TOKEN$GITLAB_TOKEN" && sh -n case'
hermetic = true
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


class PrivateRepositories(BaseHTTPRequestHandler):
    """Git's HTTP protocol, for those who give TOKEN as their password."""

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        logins = [base64.b64decode(value.split()[1]).decode() for value in self.headers.get_all("Authorization", [])]
        if [login.partition(":")[2] for login in logins] != [TOKEN]:
            self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        url = urlsplit(self.path)
        env = self.server.env | {
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": self.server.env["HOME"],
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        reply = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=subprocess.PIPE, check=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply.stdout)

    do_GET = do_POST = respond  # noqa: N815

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
        return self.job_again(status, script, *arguments, **env)

    def job_again(self, status, script, *arguments, **env):
        done = subprocess.run(
            [CI / script, *arguments], cwd=self.clone, env=self.env | env, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout + done.stderr

    def serve(self, handler):
        server = HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return server

    def output(self, name):
        return (self.clone / "kerf-out" / name).read_text()


class Gate(Job):
    def setUp(self):
        super().setUp()
        self.git("switch", "-c", "topic")
        server = self.serve(CommentApi)
        self.comments = server.comments = []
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

    def test_the_report_of_an_earlier_run_is_not_posted(self):
        env = self.github | {"GITHUB_TOKEN": "good"}
        self.commit("value=2")
        self.gate(0, **env)
        self.job_again(0, "gate.sh", **env)
        report = self.output("report.md")
        self.assertIn(report, self.comments[0])
        (self.clone / "case").write_text("if")
        self.git("commit", "-am", "Break the build", cwd=self.clone)
        self.job_again(2, "gate.sh", **env)
        self.assertRegex(self.comments[0], r"(?s)Cannot tell.*the build of the head failed")
        self.assertNotIn(report, self.comments[0])
        self.job_again(2, "gate.sh", **env, KERF="true")
        self.assertNotIn(report, self.comments[0])

    def test_a_refused_comment_leaves_the_verdict_alone(self):
        self.commit("value=2")
        self.assertIn("403", self.gate(0, **self.github, GITHUB_TOKEN="read-only"))
        self.assertEqual(self.comments, [])

    def test_a_long_comment_is_cut_and_says_so(self):
        (self.top / "long.md").write_text("a line\n" * 10_000)
        env = self.env | self.github | {"GITHUB_TOKEN": "good"}
        subprocess.run(["python3", CI / "comment.py", self.top / "long.md"], env=env, check=True)
        self.assertRegex(self.comments[0], r"(?s)The end is left out.*\na line\n\Z")


class Credentials(Job):
    """The origin is private, and the build notes all that it can see of the job."""

    def setUp(self):
        super().setUp()
        note = f'(env; git --git-dir="{self.clone}/.git" config --list) >>"$HOME/seen"'
        (self.origin / "kerf.toml").write_text(CONFIG.replace("sh -n case", note))
        self.commit("")
        self.git("switch", "-c", "topic")
        self.commit("value=2")
        self.git("clone", "--depth=1", self.origin.as_uri(), self.clone)
        server = self.serve(PrivateRepositories)
        server.env = self.env
        self.server = f"http://127.0.0.1:{server.server_port}"
        self.login = self.server.replace("//", f"//gitlab-ci-token:{TOKEN}@")
        self.encoded = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        self.env["GIT_TERMINAL_PROMPT"] = "0"
        self.configure("remote.origin.url", f"{self.server}/origin")

    def configure(self, *arguments):
        self.git("config", *arguments, cwd=self.clone)

    def seen_by_builds(self, *command, **env):
        settings = self.git("config", "--list", cwd=self.clone)
        self.job_again(0, *command, **env)
        self.assertEqual(self.git("config", "--list", cwd=self.clone), settings)
        seen = (self.top / "seen").read_text()
        self.assertIn("remote.origin.url=", seen)
        return seen

    def assert_hidden(self, *command, **env):
        seen = self.seen_by_builds(*command, **env)
        for secret in (TOKEN, self.encoded, "another"):
            self.assertNotIn(secret, seen)
        return seen

    def test_github_fetches_with_the_token_of_the_step(self):
        env = {"GITHUB_ACTIONS": "true", "GITHUB_SERVER_URL": self.server, "ACTIONS_RUNTIME_TOKEN": "another"}
        self.assertIn("cannot fetch", self.job_again(2, "gate.sh", **env))
        self.assert_hidden("gate.sh", **env, GITHUB_TOKEN=TOKEN)

    def test_a_header_that_the_checkout_kept_is_hidden(self):
        self.configure(f"http.{self.server}/.extraheader", f"AUTHORIZATION: basic {self.encoded}")
        self.assert_hidden("gate.sh", GITHUB_ACTIONS="true", GITHUB_SERVER_URL=self.server, GITHUB_TOKEN=TOKEN)

    def test_gitlab_has_its_token_in_many_places(self):
        self.configure("remote.origin.url", f"{self.login}/origin")
        self.configure("include.path", self.top / "runner.conf")
        self.configure("--file", self.top / "runner.conf", f"url.{self.login}/others.insteadOf", "others:")
        others = ("CI_REGISTRY_PASSWORD", "CI_DEPLOY_PASSWORD", "CI_JOB_JWT_V2", "VAULT_ID_TOKEN", "DOCKER_AUTH_CONFIG")
        env = dict.fromkeys(others, "another") | {
            "CI_JOB_TOKEN": TOKEN,
            "CI_REPOSITORY_URL": self.server.replace("//", "//user:another@"),
            "PIP_EXTRA_INDEX_URL": f"{self.login}/simple",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{self.login}/more.insteadOf",
            "GIT_CONFIG_VALUE_0": "more:",
            "CI_RUNNER_SHORT_TOKEN": "runner-12",
            "CI_PROJECT_DIR": "/builds/runner-12/project",
        }
        for command in (["gate.sh"], ["nightly.sh", self.top / "store", "--samples", "5"]):
            (self.top / "seen").unlink(missing_ok=True)
            shutil.rmtree(self.top / "cache", ignore_errors=True)
            self.assertIn("CI_PROJECT_DIR=/builds/runner-12/project", self.assert_hidden(*command, **env))

    def test_a_credential_helper_gets_the_token_for_the_fetch(self):
        self.configure("credential.helper", '!f() { echo username=job; echo "password=$CI_JOB_TOKEN"; }; f')
        self.assert_hidden("gate.sh", CI_JOB_TOKEN=TOKEN)

    def test_the_checks_get_none(self):
        (self.clone / ".ci").mkdir()
        shutil.copy(CI.parent / ".ci/run", self.clone / ".ci")
        shutil.copytree(CI, self.clone / "ci")
        for check in (self.clone / "ci").glob("*.sh"):
            if check.name != "credentials.sh":
                check.write_text('#!/bin/sh\n(env; git config --list) >>"$HOME/seen"\n')
        self.configure("remote.origin.url", f"{self.login}/origin")
        self.assert_hidden(self.clone / ".ci/run", CI_JOB_TOKEN=TOKEN, GITLAB_TOKEN="another")

    def test_outside_a_job_the_checkout_is_not_edited(self):
        self.configure("remote.origin.url", f"{self.login}/origin")
        self.assertIn(self.login, self.seen_by_builds("gate.sh"))


class Pipelines(unittest.TestCase):
    def test_no_checkout_keeps_its_token(self):
        for workflow in (CI.parent / ".github/workflows").glob("*.yml"):
            text = workflow.read_text()
            self.assertEqual(text.count("actions/checkout@"), text.count("persist-credentials: false"), workflow)

    def test_python_environments_are_not_cached(self):
        for file, cached in [(".github/workflows/merge.yml", "/ci-cache"), (".gitlab-ci.yml", "$CI_PROJECT_DIR")]:
            folder = (CI.parent / file).read_text().split("KERF_PYTHON_ENVS: ")[1]
            self.assertFalse(folder.startswith(cached), file)

    def test_the_cache_is_created_private(self):
        with tempfile.TemporaryDirectory() as top:
            # The interpreter is refused, so nothing is installed.
            env = {"PATH": os.environ["PATH"], "KERF_CACHE": f"{top}/cache", "PYTHON": "false"}
            subprocess.run([CI / "web.sh"], env=env, umask=0, capture_output=True)
            self.assertEqual(Path(top, "cache").stat().st_mode & 0o777, 0o700)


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


class AllChecks(unittest.TestCase):
    def test_each_check_can_fail_the_run(self):
        top = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, top)
        shutil.copytree(CI.parent / ".ci", top / ".ci")
        shutil.copytree(CI, top / "ci")
        others = {"credentials", "gate", "jobs", "nightly"}
        checks = [script.stem for script in CI.glob("*.sh") if script.stem not in others]
        for check in checks:
            (top / f"ci/{check}.sh").write_text(f'#!/bin/sh\n[ "$FAILING" != {check} ]\n')
        for failing in ["none", *checks]:
            env = {"PATH": os.environ["PATH"], "HOME": str(top), "FAILING": failing}
            run = subprocess.run([top / ".ci/run"], env=env, capture_output=True, text=True)
            self.assertEqual(run.returncode == 0, failing == "none", failing)
            self.assertEqual(f"ci/{failing}.sh FAILED" in run.stdout, failing != "none", run.stdout)


if __name__ == "__main__":
    unittest.main()
