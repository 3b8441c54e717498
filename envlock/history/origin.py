"""Who is acting, when, on which commit and in which CI run."""

import os
from datetime import UTC, datetime
from pathlib import Path

from envlock.history import git
from envlock.model.points import Origin
from envlock.model.secrets import redact

_ACTORS = ("GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILDKITE_BUILD_CREATOR", "CIRCLE_USERNAME")
_RUNS = ("CI_PIPELINE_URL", "CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL")


def _first_set(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _ci_run() -> str | None:
    if run := os.environ.get("GITHUB_RUN_ID"):
        server = os.environ.get("GITHUB_SERVER_URL")
        repository = os.environ.get("GITHUB_REPOSITORY")
        return f"{server}/{repository}/actions/runs/{run}" if server and repository else run
    return _first_set(*_RUNS)


def current_origin(folder: Path) -> Origin:
    who = _first_set(*_ACTORS) or git.user_name(folder) or _first_set("USER", "LOGNAME")
    run = _ci_run()
    return Origin(
        who=who or f"uid {os.getuid()}",
        when=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        commit=git.commit_of(folder),
        ci_run=redact(run) if run else None,
    )
