"""The one runner of child processes, and what `--verbose` shows of it and of the HTTP client."""

import logging
import sys

from envlock.system.process import execute
from tests.support.index import Index
from tests.support.wheels import make_wheel


def test_a_variable_can_be_added_or_removed(monkeypatch, tmp_path):
    monkeypatch.setenv("GONE", "1")
    monkeypatch.setenv("KEPT", "2")
    script = 'echo "${GONE-none} $KEPT $NEW $PWD"'
    ran = execute(["sh", "-c", script], env={"GONE": None, "NEW": "3"}, cwd=tmp_path)
    assert ran.out == f"none 2 3 {tmp_path}\n"


def test_a_process_that_outlasts_its_time_is_ended():
    ran = execute([sys.executable, "-c", "import time; time.sleep(60)"], timeout=0.05)
    assert ran.timed_out
    assert ran.code < 0


def test_the_log_has_no_password_even_if_it_is_badly_quoted(caplog):
    caplog.set_level(logging.DEBUG, "envlock")
    execute(["true", "--index=https://me:pass/word@host/simple?token=secret", "image@sha256:0"])
    assert caplog.messages == ["run true '--index=https://***@host/simple' image@sha256:0"]


def test_verbose_shows_processes_and_requests_and_no_credential(cli, monkeypatch):
    with Index(cli.folder / "index", auth=("builder", "s3cr3t-Key")) as index:
        make_wheel(index.pypi, "six", "1.0")
        index.use(monkeypatch)
        cli.write('torch = false\n[[pools]]\ngpus = ["H100"]\n[python]\npackages = ["six"]\n')
        verbose = cli("solve", "--no-registry", "--verbose", "--json")
        quiet = cli("solve", "--no-registry", "--upgrade", "all")

    assert verbose.code == 0
    assert "uv pip compile" in verbose.err
    assert "+ GET http://" in verbose.err
    assert "s3cr3t" not in verbose.err
    assert quiet.err == ""
