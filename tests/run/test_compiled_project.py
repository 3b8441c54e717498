"""A compiled project under `run`: its installed copy is imported, and an edit needs a build."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from envlock.model.extensions import Extension, Extensions
from envlock.project import LockedProject
from envlock.project.judging import open_locked
from envlock.system.files import shipped
from envlock.workflows.run.workspace import workspace_of
from tests.support.wheels import make_wheel


@pytest.mark.parametrize(("compiled", "word"), [(True, "installed"), (False, "sources")])
def test_from_inside_the_sources_a_compiled_package_is_still_the_installed_one(
    cli, tmp_path_factory, compiled, word
):
    site = tmp_path_factory.mktemp("site")
    files = {"app/__init__.py": "WORD = 'installed'"}
    zipfile.ZipFile(make_wheel(site, "my-app", "1", files=files)).extractall(site)
    shutil.copytree(shipped("templates") / "live", site, dirs_exist_ok=True)
    cli.write("WORD = 'sources'", "app/__init__.py")
    sources = json.dumps({"my-app": {"folder": str(cli.folder), "compiled": compiled}})
    program = f"import site; site.addsitedir({str(site)!r}); import app; print(app.WORD)"

    said = subprocess.check_output(
        [sys.executable, "-S", "-c", program], env=os.environ | {"ENVLOCK_SOURCES": sources}, text=True
    )

    assert said.strip() == word


@pytest.mark.parametrize(("language", "live"), [("python", {"."}), ("c", set()), ("cuda", set())])
def test_only_plain_python_is_taken_from_a_mount(cli, built, monkeypatch, language, live):
    built('image.copy = [{ from = ".", to = "/app" }]')
    document = open_locked(cli.file).document
    spec = document.spec._replace(python=document.spec.python._replace(project="."))
    lock = document.lock._replace(extensions=Extensions(project=Extension("app", ".", language=language)))
    monkeypatch.setattr(LockedProject, "lock", lock)

    workspace = workspace_of(LockedProject(cli.file, document._replace(spec=spec)))

    assert workspace.live == live
    assert json.loads(workspace.env["ENVLOCK_SOURCES"]) == {"app": {"folder": "/app", "compiled": not live}}
